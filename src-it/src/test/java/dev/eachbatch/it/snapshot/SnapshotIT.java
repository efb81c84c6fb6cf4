package dev.eachbatch.it.snapshot;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.apache.spark.sql.functions.col;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Plan;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SnapshotIT extends InSchema {
  private static final String HOLDER = "application_name LIKE 'eachbatch snapshot%'";

  @ParameterizedTest
  @ValueSource(strings = {"snapshot=true", "strategy=pages"})
  void everyActionBalancesUnderTransfers(String option) throws Exception {
    db.numbers(4000);
    Dataset<Row> rows = db.read(option, "batchRows=200", "numPartitions=4");
    Set<List<Row>> moments = new HashSet<>();
    try (Background transfers = Background.transfers(db, 4000)) {
      for (int action = 0; action < 4; action++) {
        List<Row> all = rows.collectAsList();
        assertEachOnce(all.stream().map(row -> (long) row.getInt(0)).toList(), 4000);
        assertThat(all.stream().mapToInt(row -> row.getInt(1)).sum()).isZero();
        moments.add(all);
      }
      assertThat(lines(rows.selectExpr("sum(v)", "count(*)"))).containsExactly("0 | 4000");
      assertThat(rows.javaRDD().collect().stream().mapToInt(row -> row.getInt(1)).sum()).isZero();
      int sum = 0;
      for (Iterator<Row> each = rows.toLocalIterator(); each.hasNext(); ) {
        sum += each.next().getInt(1);
      }
      assertThat(sum).isZero();
      // This one action has two tables and several stages.
      assertThat(
              rows.as("a")
                  .join(db.read(option, "batchRows=900").as("b"), "n")
                  .where(col("a.v").notEqual(col("b.v")))
                  .count())
          .isZero();
      assertThat(transfers.rounds()).isGreaterThan(10);
    }
    assertThat(moments).as("each action has its own moment").hasSize(4);
    await("the snapshots are released", () -> db.backends("true") == 0);
  }

  @Test
  void explainOpensNoSnapshot() {
    db.numbers(10);
    Cost.of(db, () -> assertThat(explain(db.read("snapshot=true"))).contains("(snapshot "));
    String exports =
        "SELECT count(*) FROM extensions.pg_stat_statements WHERE query = 'SELECT pg_export_snapshot()'";
    assertThat(db.number(exports)).isZero();
    db.read("snapshot=true").count();
    assertThat(db.number(exports)).isEqualTo(1);
  }

  @Test
  void tablesAndActionsShareASnapshotThatHoldsNoLock() {
    db.numbers(100);
    db.run("CREATE TABLE heap AS TABLE t");
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Map.of("url", db.url()))) {
      db.run("DELETE FROM t WHERE n > 10; UPDATE heap SET n = 0; INSERT INTO t VALUES (500)");
      assertEachOnce(db.read("snapshotId=" + snapshot.id(), "batchRows=7"), 100);
      assertEachOnce(db.read("snapshotId=" + snapshot.id(), "dbtable=heap"), 100);
      assertThat(
              db.backends(
                  HOLDER
                      + " AND backend_xmin IS NOT NULL AND pid NOT IN (SELECT pid FROM pg_locks WHERE relation IN ('t'::regclass, 'heap'::regclass))"))
          .isEqualTo(1);
    }
    assertThat(db.backends("backend_xmin IS NOT NULL")).isZero();
  }

  @Test
  void outlivesTheServersIdleTimeoutsButNotItsMaxAge() {
    db.numbers(10);
    String strict =
        "-c idle_in_transaction_session_timeout=300"
            + (db.number("SHOW server_version_num") >= 170_000
                ? " -c transaction_timeout=300"
                : "");
    try (Snapshot snapshot =
            EachBatch.snapshot(spark(), db.options("options=" + strict, "snapshotMaxAge=1 hour"));
        Snapshot brief = EachBatch.snapshot(spark(), db.options("snapshotMaxAge=1s"))) {
      await("the brief one is released", () -> db.backends(HOLDER) == 1);
      assertEachOnce(db.read("snapshotId=" + snapshot.id()), 10);
      assertThat(failure(() -> db.read("snapshotId=" + brief.id()).count()))
          .contains("snapshot " + brief.id() + " is lost", "snapshotMaxAge");
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "VACUUM FULL t0 | t0 was rewritten",
        "TRUNCATE t1 | t1 was rewritten",
        "DROP TABLE t1 | t1 was rewritten",
        "ALTER TABLE t DETACH PARTITION t1 | t1 was attached or detached",
        "ALTER TABLE t ATTACH PARTITION spare FOR VALUES FROM (2000) TO (3000) | spare was attached or detached",
        "ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t | was created, replaced or dropped"
      })
  void aTableThatChangesUnderASnapshotIsAnError(String change, String expected) {
    partitions();
    try (Snapshot snapshot = EachBatch.snapshot(spark(), db.options())) {
      db.run(
          "CREATE TABLE later PARTITION OF t FOR VALUES FROM (5000) TO (6000); INSERT INTO t VALUES (5000)");
      for (String strategy : List.of("index", "pages")) {
        assertEachOnce(
            db.read("snapshotId=" + snapshot.id(), "strategy=" + strategy, "batchRows=300"), 1000);
      }
      db.run(change);
      for (String strategy : List.of("index", "pages")) {
        assertThat(
                failure(
                    () -> db.read("snapshotId=" + snapshot.id(), "strategy=" + strategy).count()))
            .contains(expected, "Take a new snapshot");
      }
    }
  }

  @Test
  void aTableBehindAViewOrAJoinIsCheckedToo() {
    db.numbers(10);
    db.run("CREATE TABLE other AS TABLE t; CREATE VIEW v AS TABLE other");
    try (Snapshot snapshot = EachBatch.snapshot(spark(), db.options())) {
      db.run("TRUNCATE other");
      for (String option : List.of("dbtable=v", "where=n IN (SELECT n FROM other)")) {
        assertThat(failure(() -> db.read("snapshotId=" + snapshot.id(), option).count()))
            .contains("other was rewritten");
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      value = {
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE "
            + HOLDER
            + " | is lost",
        "TRUNCATE t1 | t1 was rewritten"
      })
  void aFaultMidwayFailsTheActionAndLeavesNothing(String fault, String expected) throws Exception {
    partitions();
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows = db.read(Gate.at(1), "batchRows=200", "numPartitions=1");
      CompletableFuture<String> result =
          CompletableFuture.supplyAsync(() -> failure(rows::collectAsList));
      gate.awaitArrival();
      db.run(fault);
      gate.open();
      assertThat(result.get()).contains(expected);
    }
    await("no backend is left", () -> db.backends("true") == 0);
  }

  @Test
  void aLeafAddedAfterAPlanByPagesIsNotMissedInSilence() {
    partitions();
    Dataset<Row> rows = db.read("strategy=pages");
    assertEachOnce(rows, 1000);
    db.run(
        "CREATE TABLE later PARTITION OF t FOR VALUES FROM (1001) TO (1100); INSERT INTO t VALUES (1001)");
    assertThat(failure(rows::collectAsList)).contains("later was attached");
    assertEachOnce(rows.select("n"), 1001);
  }

  @Test
  void aScatteredKeyIsReadByPagesOnlyUnderASnapshot() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, md5(g::text)::uuid AS id FROM generate_series(1, 5000) g; ALTER TABLE t ADD PRIMARY KEY (id); ANALYZE t");
    Plan plain = db.table("batchRows=500").plan();
    assertThat(plain.strategy()).isEqualTo("index");
    assertThat(plain.advice())
        .singleElement()
        .asString()
        .contains("unrelated to the order on disk")
        .contains(
            "up to 5,000 page reads for its %s pages"
                .formatted(db.column("SELECT pg_relation_size('t') / 8192").get(0)));
    assertThat(db.table("batchRows=500", "snapshot=true").plan().strategy()).isEqualTo("pages");
    assertThat(db.table("batchRows=500", "snapshot=true", "strategy=index").plan().strategy())
        .isEqualTo("index");
    assertEachOnce(db.read("batchRows=500", "snapshot=true"), 5000);
    db.run("CLUSTER t USING t_pkey; ANALYZE t");
    assertThat(db.table("batchRows=500", "snapshot=true").plan().strategy()).isEqualTo("index");
  }

  private void partitions() {
    db.run(
        """
        CREATE TABLE t (n int PRIMARY KEY) PARTITION BY RANGE (n);
        CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (1) TO (501);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (501) TO (1001);
        INSERT INTO t SELECT generate_series(1, 1000);
        CREATE TABLE spare (n int PRIMARY KEY);
        INSERT INTO spare VALUES (2000)""");
  }
}
