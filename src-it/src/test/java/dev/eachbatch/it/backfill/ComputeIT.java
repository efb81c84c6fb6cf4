package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.udf;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.DryRun;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.KeyShape;
import dev.eachbatch.it.fixture.Killer;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.function.Failable;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.expressions.UserDefinedFunction;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** A computed backfill stores no result of a stale input, and overwrites no edit. */
class ComputeIT extends InSchema {
  private static final Map<Integer, Integer> CALLS = new ConcurrentHashMap<>();

  /** Counts its calls for each input, and gives another value each time. */
  private static final UserDefinedFunction MODEL =
      udf(
          (UDF1<Integer, Integer>) body -> 1000 * CALLS.merge(body, 1, Integer::sum) + body,
          DataTypes.IntegerType);

  @TempDir Path directory;

  @BeforeEach
  void forgetCalls() {
    CALLS.clear();
  }

  static Dataset<Row> sevenfold(Dataset<Row> rows) {
    return rows.withColumn("result", expr("7 * body"));
  }

  private Backfill named(String... options) {
    return db.table(options).backfill("fill").select("body").into("result");
  }

  /** Makes a change while the first round computes. */
  private Function<Dataset<Row>, Dataset<Row>> meanwhile(
      String change, Function<Dataset<Row>, Dataset<Row>> function) {
    AtomicBoolean first = new AtomicBoolean(true);
    return rows -> {
      if (first.getAndSet(false)) {
        assertThat(db.backends("xact_start IS NOT NULL AND application_name ~ 'backfill'"))
            .isZero();
        db.run(change);
      }
      return function.apply(rows);
    };
  }

  private static Dataset<Row> modelled(Dataset<Row> rows) {
    return rows.withColumn("result", MODEL.apply(col("body")));
  }

  private long filled() {
    return db.number("SELECT count(result) FROM t");
  }

  @Test
  void onlyARowWhoseInputOrResultWasEditedIsComputedAgain() {
    KeyShape.PLAIN.create(db, 10);
    db.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'the input was set'; END $$",
        "CREATE TRIGGER input AFTER UPDATE OF body ON t FOR EACH ROW WHEN (NEW.result IS NOT NULL) EXECUTE FUNCTION refuse()");
    BackfillResult result =
        named()
            .where("result IS NULL AND other IS DISTINCT FROM 0")
            .compute(
                meanwhile(
                    "UPDATE t SET body = 50 WHERE n = 1; UPDATE t SET result = -1 WHERE n = 2; UPDATE t SET other = 1 WHERE n = 3; UPDATE t SET other = 0 WHERE n = 4; DELETE FROM t WHERE n = 5",
                    rows -> modelled(rows.where("n <> 6"))))
            .run();
    assertThat(db.column("SELECT result FROM t ORDER BY n"))
        .containsExactly("1050", "-1", "1003", null, null, "1007", "1008", "1009", "1010");
    assertThat(CALLS).containsOnlyKeys(1, 2, 3, 4, 5, 7, 8, 9, 10, 50);
    assertThat(result.rows()).isEqualTo(6);
    assertThat(result.done()).isTrue();
  }

  /** Makes a change while the second round computes, which begins at n = 17. */
  private void fillWhile(String change) {
    KeyShape.PLAIN.create(db, 400);
    AtomicInteger round = new AtomicInteger();
    named("batchRows=100", "numPartitions=1")
        .where("'{}'::jsonb ? 'x' OR other IS DISTINCT FROM 0")
        .compute(
            rows -> {
              if (round.incrementAndGet() == 2) {
                db.run(change.split("; ", -1));
              }
              return modelled(rows);
            })
        .run();
  }

  @Test
  void rowsThatNobodyHasTouchedAreSetWithoutALock() {
    fillWhile("SELECT 1");
    assertThat(db.number("SELECT count(*) FROM t WHERE result = 1000 + body")).isEqualTo(400);
    assertThat(db.number("SELECT count(*) FROM t WHERE xmax <> 0")).isZero();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
"""
UPDATE t SET body = 500 WHERE n = 20                        | 400
UPDATE t SET other = 1 WHERE n = 20                         | 400
UPDATE t SET other = 0 WHERE n = 20                         | 399
DELETE FROM t WHERE n BETWEEN 20 AND 60; VACUUM t; INSERT INTO t SELECT g, 0, -g FROM generate_series(20, 60) g | 400
DELETE FROM t WHERE n = 20; VACUUM FULL t                   | 399
CREATE INDEX back ON t (n DESC); CLUSTER t USING back       | 400""")
  void aBatchWithATouchedRowSetsEachOfTheOthersOnce(String change, long filled) {
    fillWhile(change);
    assertThat(db.column("SELECT t FROM t WHERE result <> 1000 + body")).isEmpty();
    assertThat(filled()).isEqualTo(filled).isEqualTo(named().status().rows());
  }

  @ParameterizedTest
  @CsvSource({
    "CREATE TABLE log (n int); CREATE RULE audit AS ON UPDATE TO t DO ALSO INSERT INTO log VALUES (OLD.n)",
    "CREATE TABLE tid (n int)"
  })
  void neitherARuleNorATableCalledTidIsInTheWay(String ddl) {
    KeyShape.PLAIN.create(db, 30);
    db.run(ddl);
    assertThat(named().compute(ComputeIT::sevenfold).run().rows()).isEqualTo(30);
    assertThat(db.number("SELECT count(*) FROM t WHERE result = 7 * body")).isEqualTo(30);
  }

  /** The application holds row 3, which it may have changed already, while the batch begins. */
  @ParameterizedTest
  @CsvSource({"SELECT 1", "UPDATE t SET other = 1 WHERE n = 3"})
  void aBatchWaitsForALockedRowWithNoLaterOneLocked(String earlier) throws Exception {
    KeyShape.PLAIN.create(db, 10);
    AtomicBoolean first = new AtomicBoolean(true);
    try (Connection application = db.connect()) {
      Backfill backfill =
          named("lockTimeout=0", "batchRows=100", "numPartitions=1")
              .compute(
                  rows -> {
                    if (first.getAndSet(false)) {
                      db.run(earlier);
                      Failable.run(
                          () ->
                              Schema.column(
                                  application, "BEGIN; UPDATE t SET body = 50 WHERE n = 3"));
                    }
                    return modelled(rows);
                  });
      CompletableFuture<BackfillResult> run =
          CompletableFuture.supplyAsync(backfill::run, task -> new Thread(task).start());
      await("it waits for the row", () -> db.backends("wait_event_type = 'Lock'") > 0);
      assertThat(Schema.column(application, "SELECT n FROM t WHERE n > 3 FOR UPDATE SKIP LOCKED"))
          .hasSize(7);
      Schema.column(application, "COMMIT");
      assertThat(run.get().rows()).isEqualTo(10);
    }
    assertThat(db.number("SELECT count(*) FROM t WHERE result = 1000 + body")).isEqualTo(10);
  }

  @Test
  void aRowOfANewChildIsNotTakenForTheParentsInThatPlace() {
    db.run(
        "CREATE TABLE child AS SELECT g AS n, 0 AS day, -g AS body, NULL::int AS result, 0 AS times, 1 AS other FROM generate_series(1, 400) g",
        "ALTER TABLE child ALTER n SET NOT NULL, ALTER day SET NOT NULL, ALTER body SET NOT NULL, ALTER times SET NOT NULL");
    assertThat(failure(() -> fillWhile("ALTER TABLE child INHERIT t")))
        .contains("has come to inherit from it");
    assertThat(db.column("SELECT t FROM t WHERE result <> 1000 + body")).isEmpty();
  }

  @Test
  void anEditOfTheResultIsKeptApartFromWhere() {
    KeyShape.PLAIN.create(db, 3);
    db.table()
        .backfill("add")
        .compute(
            meanwhile(
                "UPDATE t SET times = 10 WHERE n = 2",
                rows -> rows.withColumn("TIMES", expr("times + 1"))))
        .into(" Times ")
        .select("times")
        .run();
    assertThat(db.column("SELECT times FROM t ORDER BY n")).containsExactly("1", "11", "1");
  }

  @Test
  void aLostCommitAPauseAndATuningComputeNoRowTwice() throws Exception {
    KeyShape.CROWDED.create(db, 400);
    try (CommitCutter cutter = new CommitCutter(db, "eachbatch_rows")) {
      Backfill backfill = named(cutter.option(), "batchRows=20", "numPartitions=1");
      AtomicInteger rounds = new AtomicInteger();
      BackfillResult result =
          backfill
              .compute(
                  rows -> {
                    if (rounds.incrementAndGet() == 1) {
                      backfill.tune(Map.of("batchPause", "1ms"));
                    } else if (rounds.get() == 5) {
                      backfill.pause();
                      CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS)
                          .execute(backfill::resume);
                    }
                    return modelled(rows);
                  })
              .run();
      assertThat(result.rows()).isEqualTo(400);
      assertThat(cutter.cuts()).isPositive();
    }
    assertThat(db.column("SELECT DISTINCT result - body FROM t")).containsExactly("1000");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      SELECT n FROM given                                           | no column "result". It must return n, result, and has returned: n.
      SELECT body AS result FROM given                              | no column "n"
      SELECT n, 1 AS result, 2 AS result FROM given                 | more than one column "result"
      SELECT n, 1 AS result FROM given, range(2) WHERE id < n - 8   | the key (n) = (10) twice
      SELECT n + 1 AS n, 1 AS result FROM given                     | the key (n) = (11) though it was not given that row
      SELECT nullif(n, 10) AS n, 1 AS result FROM given             | the key (n) = (NULL) though
      SELECT n, array(1) AS result FROM given                       | "result" as array<int>, which cannot be written
      SELECT n, if(n < 10, 1, raise_error('no model')) AS result FROM given | no model
      """)
  void aWrongResultFailsBeforeItsRoundWritesAnything(String query, String message) {
    KeyShape.PLAIN.create(db, 10);
    Backfill wrong =
        named()
            .compute(
                rows -> {
                  rows.createOrReplaceTempView("given");
                  return spark().sql(query);
                });
    assertThat(failure(wrong::run))
        .contains("\"fill\" stopped, and has written nothing of this round", message);
    assertThat(filled()).isZero();
    assertThat(wrong.status().error().orElseThrow()).contains(message);
    assertThat(named().compute(ComputeIT::sevenfold).run().rows()).isEqualTo(10);
  }

  @Test
  void theFunctionsOwnErrorIsTheCause() {
    KeyShape.PLAIN.create(db, 10);
    RuntimeException own = new IllegalStateException("no model");
    assertThatThrownBy(
            () ->
                named()
                    .compute(
                        rows -> {
                          throw own;
                        })
                    .run())
        .isInstanceOf(EachBatchException.class)
        .cause()
        .isSameAs(own);
  }

  @Test
  void whatCannotBeComputedSafelyIsRefused() {
    KeyShape.PLAIN.create(db, 10);
    db.run("CREATE TABLE heap AS TABLE t; CREATE INDEX ON heap (n)");
    Backfill bare = db.table().backfill("fill").compute(ComputeIT::sevenfold);
    assertThat(failure(bare::run)).contains("needs both into");
    assertThat(failure(named()::run)).contains("needs both into");
    assertThat(failure(bare.into("reslt")::run)).contains("into \"reslt\" is not in");
    assertThat(failure(bare.into("n")::run)).contains("cannot assign column \"n\"");
    assertThat(failure(() -> bare.set("result = 1"))).contains("both compute and set");
    assertThat(failure(named("dbtable=heap", "key=n").compute(ComputeIT::sevenfold)::run))
        .contains("needs a table with a unique key");
    assertThat(db.column("SELECT to_regclass('eachbatch_backfills')")).containsOnlyNulls();

    DryRun dry = named().compute(rows -> null).dryRun();
    assertThat(dry.sql()).contains("FOR NO KEY UPDATE", "SET \"result\" =");
    assertThat(dry.estimatedRows()).isEqualTo(10);
    assertThat(named("batchRows=2").compute(ComputeIT::sevenfold).maxBatches(2).run().rows())
        .isEqualTo(4);
    assertThat(failure(db.table().backfill("fill").set("result = 1")::amend))
        .contains("a computed backfill stays one");
    assertThat(failure(bare.into("other")::run))
        .contains("another definition", "select (body) into (result)");
    assertThat(
            failure(
                () ->
                    named()
                        .compute(
                            meanwhile("ALTER TABLE t ALTER body TYPE bigint", ComputeIT::sevenfold))
                        .run()))
        .contains("given another type. Run it again");
    assertThat(filled()).isEqualTo(4);
  }

  @Test
  void aRowThatKeepsChangingAndABadValueAreSetAsideAndCanBeRetried() {
    KeyShape.PLAIN.create(db, 10);
    db.run("ALTER TABLE t ADD CONSTRAINT small CHECK (result NOT IN (21, 63))");
    AtomicInteger rounds = new AtomicInteger();
    BackfillResult result =
        named()
            .maxFailedRows(5)
            .compute(
                rows -> {
                  // The row 2 is first missed, and then gets a result that breaks the constraint.
                  db.run(
                      "UPDATE t SET body = body + 100 WHERE n = 1",
                      "UPDATE t SET body = 9 WHERE n = 2");
                  rounds.incrementAndGet();
                  return sevenfold(rows);
                })
            .run();
    assertThat(rounds).hasValue(5);
    assertThat(result.status().state()).isEqualTo(BackfillStatus.State.DONE_WITH_FAILURES);
    assertThat(named().failures())
        .extracting(failure -> failure.key() + failure.sqlState())
        .containsExactlyInAnyOrder("[1]40001", "[2]23514", "[3]23514", "[9]23514");
    db.run("ALTER TABLE t DROP CONSTRAINT small", "DELETE FROM t WHERE n = 9");
    BackfillResult retried = named().compute(ComputeIT::sevenfold).retryFailures();
    assertThat(retried.rows()).isEqualTo(3);
    assertThat(retried.done()).isTrue();
    assertThat(db.column("SELECT DISTINCT result = 7 * body FROM t")).containsExactly("t");
  }

  @Test
  void triggersMaySkipARowButNotChangeItsKey() {
    KeyShape.PLAIN.create(db, 10);
    db.run(
        "UPDATE t SET result = 7 * body WHERE n < 4",
        "CREATE TRIGGER z BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()");
    Backfill backfill = named().compute(ComputeIT::sevenfold).recurring(true);
    assertThat(backfill.run().status())
        .extracting(BackfillStatus::rows, BackfillStatus::done)
        .containsExactly(7L, true);
    db.run(
        "CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n = NEW.n + 100; RETURN NEW; END $$",
        "CREATE TRIGGER a BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION shift()");
    assertThat(failure(backfill::run)).contains("a trigger changes the key (n)");
  }

  @Test
  void oddKeysAndValuesComeBackAsTheyWere() {
    db.run(
        """
        CREATE TYPE mood AS ENUM ('sad', 'so so');
        CREATE TABLE t ("a b" text, at timestamp, m mood, id uuid, price numeric, day date, "Copy?" date, note text, PRIMARY KEY ("a b", at, m, id));
        INSERT INTO t SELECT s, at::timestamp, 'so so', md5(s)::uuid, 1.50, '0044-03-15 BC'
        FROM unnest(ARRAY['', 'NULL', 'é"\\,{?']) s, unnest(ARRAY['2024-03-31 02:30', '1582-10-10', 'infinity']) at""");
    Backfill backfill =
        db.table()
            .backfill("copy")
            .select("price", "day")
            .into("price", "Copy?", "note")
            .recurring(true)
            .compute(
                meanwhile(
                    "UPDATE t SET price = 2.500",
                    rows -> rows.withColumn("Copy?", col("day")).withColumn("note", lit("'\\?"))));
    assertThat(backfill.run().rows()).isEqualTo(9);
    assertThat(db.column("SELECT DISTINCT concat_ws(' ', price, \"Copy?\", note) FROM t"))
        .containsExactly("2.500 0044-03-15 BC '\\?");
    db.run("UPDATE t SET day = 'infinity'");
    assertThat(failure(backfill::run)).contains("column \"day\" holds infinity");
  }

  @Test
  void aJoinWithALakeTableBroadcastsTheRoundAndASparseFilterMakesFewRounds() {
    KeyShape.PLAIN.create(db, 20_000);
    String lake = directory.resolve("lake").toString();
    spark().range(50_000).selectExpr("id AS body", "id * 7 AS result").write().parquet(lake);
    List<String> plans = new ArrayList<>();
    BackfillResult result =
        named("numPartitions=2")
            .where("n % 2000 = 0")
            .compute(
                rows -> {
                  Dataset<Row> joined = rows.join(spark().read().parquet(lake), "body");
                  plans.add(Sparks.explain(joined));
                  return joined;
                })
            .run();
    assertThat(result.rows()).isEqualTo(10);
    assertThat(plans).singleElement().asString().contains("BroadcastHashJoin Inner BuildLeft");
  }

  @ParameterizedTest
  @EnumSource
  void underEditsAndKillsEachRowIsDoneOnceOrSetAside(KeyShape shape) throws Exception {
    int rows = 3000;
    shape.create(db, rows);

    Backfill backfill =
        EditedRows.backfill(db.table("batchRows=200", "numPartitions=2"), ComputeIT::sevenfold);
    try (Background unused = EditedRows.edits(db, rows, shape.mayMove());
        Killer unusedKiller = shape == KeyShape.MOVING ? new Killer(db, "backfill fill") : null) {
      backfill.maxBatches(3).run();
      backfill.run();
    }
    EditedRows.assertRight(db, backfill);
  }

  /**
   * The server comes back without its last commit, as after a failover, so an older version of a
   * row returns.
   */
  @Test
  void aResultOfAnEditThatTheServerHasLostIsNotStored() throws Exception {
    Path backup = directory.resolve("backup");
    try (Cluster server = new Cluster(directory.resolve("data"))) {
      UnaryOperator<String> ask =
          sql ->
              Failable.get(
                  () -> {
                    try (Connection connection = DriverManager.getConnection(server.url())) {
                      return String.join(" ", Schema.column(connection, sql));
                    }
                  });
      assertThat(
              ask.apply(
                  "CREATE TABLE t (n int PRIMARY KEY, body int, result int); INSERT INTO t VALUES (1, 1), (2, 2)"))
          .isEmpty();
      AtomicBoolean first = new AtomicBoolean(true);
      Backfill backfill =
          named("url=" + server.url())
              .compute(
                  rows -> {
                    if (first.getAndSet(false)) {
                      Failable.run(
                          () ->
                              server.restart(
                                  data -> {
                                    FileUtils.deleteDirectory(data.toFile());
                                    Files.move(backup, data);
                                  }));
                    }
                    return sevenfold(rows);
                  });
      backfill.maxBatches(0).run();
      server.restart(data -> Cluster.copy(data, backup));
      assertThat(ask.apply("UPDATE t SET body = 50 WHERE n = 1 RETURNING n")).isEqualTo("1");
      backfill.run();
      assertThat(ask.apply("SELECT result FROM t ORDER BY n")).isEqualTo("7 14");
    }
  }

  @Test
  void twoRunnersShareTheWork() throws Exception {
    KeyShape.PLAIN.create(db, 2000);
    Backfill backfill = EditedRows.backfill(db.table("batchRows=50"), ComputeIT::sevenfold);
    try (Background unused = EditedRows.edits(db, 2000, false)) {
      CompletableFuture<BackfillResult> other =
          CompletableFuture.supplyAsync(backfill::run, task -> new Thread(task).start());
      backfill.run();
      other.get();
    }
    EditedRows.assertRight(db, backfill);
  }
}
