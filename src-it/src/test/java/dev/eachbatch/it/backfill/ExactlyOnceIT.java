package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Killer;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ExactlyOnceIT extends InSchema {
  @Property(tries = 25, seed = "5")
  void anyKeyChangesEachRowOnce(@ForAll long seed) throws SQLException {
    Random random = new Random(seed);
    List<String> columns = new ArrayList<>(List.of("a", "b", "c"));
    Collections.shuffle(columns, random);
    String key =
        Stream.concat(
                columns.stream().limit(random.nextInt(3)),
                Stream.of(random.nextInt(3) > 0 ? "n" : columns.get(2)))
            .map(column -> column + List.of("", " DESC", " NULLS FIRST").get(random.nextInt(3)))
            .collect(joining(", "));
    try (Schema own = new Schema()) {
      own.run(
          "CREATE TABLE t (n int %s, v int DEFAULT 0, a int, b text, c numeric)"
              .formatted(random.nextInt(3) > 0 ? "PRIMARY KEY" : ""),
          "INSERT INTO t SELECT g, 0, nullif(g % 4, 0), (ARRAY['x', 'it''s', '\\', 'NULL'])[g % 5], (ARRAY[1.0, 1.00, 2])[g % 7] FROM generate_series(1, 120) g",
          "CREATE INDEX ON t (" + key + ")");
      Backfill named =
          own.table("key=" + key, "batchRows=" + (1 + random.nextInt(30)))
              .backfill("p")
              .where("n % 3 > 0");
      Backfill backfill =
          switch (random.nextInt(3)) {
            case 0 -> named.set("v = v + 1");
            case 1 -> named.statement("UPDATE t SET v = t.v + 1 FROM batch b WHERE b.n = t.n");
            default -> named.delete();
          };
      assertThat(backfill.maxBatches(random.nextInt(6)).run().rows() + backfill.run().rows())
          .isEqualTo(80);
      assertThat(
              own.column(
                  "SELECT count(*) FILTER (WHERE v = 0) || ' ' || count(*) FILTER (WHERE v <> sign(n % 3)) FROM t"))
          .containsExactly("40 0");
    }
  }

  @Test
  void despiteLostCommitsKilledConnectionsAndASecondRunner() throws Exception {
    db.numbers(3000);
    int rounds = 0;
    try (CommitCutter proxy = new CommitCutter(db, "v = v + 1");
        Killer killer = new Killer(db, "^eachbatch .* p. backfill")) {
      EachBatch table = db.table(proxy.option(), "batchRows=50", "numPartitions=1");
      ExecutorService threads = Executors.newFixedThreadPool(2);
      for (; rounds < 5 && killer.kills() < 5; rounds++) {
        Backfill backfill = table.backfill("raise" + rounds).set("v = v + 1");
        for (Future<BackfillResult> run :
            threads.invokeAll(List.<Callable<BackfillResult>>of(backfill::run, backfill::run))) {
          assertThat(run.get().done()).isTrue();
        }
        assertThat(backfill.status().rows()).isEqualTo(3000);
      }
      threads.shutdown();
      assertThat(proxy.cuts()).as("cuts").isGreaterThan(10);
      assertThat(killer.kills()).as("kills").isGreaterThanOrEqualTo(5);
    }
    assertThat(BackfillIT.values(db)).containsExactly(rounds + " x 3000");
  }

  /** Multiples of 97 fail under the first SQL, and multiples of 194 under the second too. */
  @Test
  void despiteThoseWithBadRowsAnAmendmentAndATuning() throws Exception {
    db.numbers(3000);
    try (CommitCutter proxy = new CommitCutter(db, "v = v + 1");
        Killer killer = new Killer(db, "^eachbatch .* p. backfill")) {
      Backfill named =
          db.table(
                  proxy.option(),
                  "batchRows=40",
                  "numPartitions=2",
                  "maxFailedRows=30",
                  "throttleQuery=SELECT sum(v) > 1000 FROM t")
              .backfill("raise");
      Backfill first = named.set("v = v + 1 + 0 / (n % 97)");
      Backfill second = named.set("v = v + 1 + 0 / (n % 194)");
      List<CompletableFuture<String>> runs =
          Stream.of(first, first)
              .map(
                  each ->
                      CompletableFuture.supplyAsync(
                          () -> failure(each::run), task -> new Thread(task).start()))
              .toList();
      await("it is under way", () -> named.status().rows() > 500);
      named.tune(Map.of("batchRows", 25));
      second.amend();
      runs.forEach(run -> assertThat(run.join()).containsAnyOf("amended", "another definition"));
      CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(second::run);
      await("it is held", () -> named.status().waiting().isPresent() && named.status().running());
      named.tune(Map.of("throttleQuery", "off"));
      assertThat(run.join().status().state()).isEqualTo(BackfillStatus.State.DONE_WITH_FAILURES);
      assertThat(second.retryFailures().rows()).isPositive();
      assertThat(named.failures().stream().map(row -> row.key().get(0)))
          .containsExactlyElementsOf(db.column("SELECT generate_series(194, 3000, 194)"));
      assertThat(named.status().rows()).isEqualTo(2985);
      assertThat(proxy.cuts()).isPositive();
      assertThat(killer.kills()).isPositive();
    }
    assertThat(db.number("SELECT count(*) FROM t WHERE v <> sign(n % 194)")).isZero();
  }

  @ParameterizedTest
  @ValueSource(strings = {"key=n", "key=a, n", "statement"})
  void aConcurrentChangeIsNotOverwritten(String how) throws SQLException {
    db.numbers(100);
    db.run("ALTER TABLE t ADD a int NOT NULL DEFAULT 1", "CREATE INDEX ON t (a, n)");
    Backfill named =
        db.table(how.startsWith("key") ? how : "key=n", "lockTimeout=20ms")
            .backfill("fill")
            .where("v < 50");
    Backfill backfill =
        how.startsWith("key")
            ? named.set("v = v + 1")
            : named.statement("UPDATE t SET v = b.v + 1 FROM batch b WHERE b.n = t.n");
    try (Connection application = db.connect()) {
      Schema.column(
          application, "BEGIN; UPDATE t SET v = 99 WHERE n = 40; UPDATE t SET v = 10 WHERE n = 41");
      CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(backfill::run);
      await(
          "it has backed off",
          () -> backfill.status().waiting().orElse("").contains("holds a lock"));
      await("it waits for the row again", () -> db.backends("wait_event_type = 'Lock'") > 0);
      Schema.column(application, "COMMIT");
      run.join();
    }
    assertThat(BackfillIT.values(db)).containsExactly("1 x 98", "11 x 1", "99 x 1");
  }

  @Test
  void eachBatchKeepsToTheKeysIndex() {
    db.run(
        "CREATE TABLE t AS SELECT (g > 50)::int AS a, g AS n, 0 AS v, g % 2 AS w FROM generate_series(1, 60000) g",
        "ALTER TABLE t ADD PRIMARY KEY (a, n)",
        "CREATE INDEX ON t (w)",
        "CREATE INDEX ON t (a, w, n)",
        "VACUUM ANALYZE t");
    Backfill backfill =
        db.table("batchRows=100", "numPartitions=1").backfill("b").delete().where("w = 7");
    backfill.maxBatches(1).run();
    assertThat(Cost.of(db, () -> backfill.maxBatches(2).run()).buffers()).isBetween(10L, 1000L);
  }

  @Test
  void itWaitsForAStandbyWhoseReplayIsPaused(@TempDir Path directory) throws Exception {
    try (Cluster primary = new Cluster(directory.resolve("primary"));
        Cluster standby = primary.standby(directory.resolve("standby"));
        Schema own = new Schema(primary.url());
        Connection replica = DriverManager.getConnection(standby.url())) {
      own.numbers(1000);
      own.run("CHECKPOINT");
      await(
          "the standby has the table",
          () ->
              Schema.column(replica, "SELECT to_regclass('" + own.name() + ".t')").get(0) != null);
      assertThat(
              failure(
                  () ->
                      own.table("url=" + standby.url(), "dbtable=" + own.name() + ".t")
                          .backfill("x")
                          .delete()
                          .run()))
          .contains("which is a standby");
      // Otherwise replay, once resumed, may cancel the very statement that resumes it.
      Schema.column(replica, "ALTER SYSTEM SET max_standby_streaming_delay = -1");
      Schema.column(replica, "SELECT pg_reload_conf(), pg_wal_replay_pause()");
      Backfill backfill =
          own.table(
                  "maxReplicationLag=300ms", "batchRows=20", "batchPause=100ms", "numPartitions=2")
              .backfill("raise")
              .set("v = v + 1");
      CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(backfill::run);
      await(
          "both tasks wait",
          () ->
              backfill.status().waiting().isPresent()
                  && own.number(
                          "SELECT count(*) FROM eachbatch_backfills_partitions WHERE waiting ~ 'a replica is .* behind'")
                      == 2);
      assertThat(backfill.status().rows()).isLessThan(1000);
      Schema.column(replica, "SELECT pg_wal_replay_resume()");
      assertThat(run.join().rows()).isEqualTo(1000);
    }
  }

  /**
   * A driver in which the first attempt of each task fails after its work; or which dies there, if
   * it is told to.
   */
  public static final class Driver {
    public static void main(String[] arguments) throws IOException {
      boolean dies = arguments[1].equals("dies");
      try (SparkSession spark = Sparks.builder("local[2,2]").getOrCreate()) {
        EachBatch.table(spark, Map.of("url", arguments[0], "dbtable", "t", "batchRows", 50))
            .backfill("raise")
            .forEach(
                (connection, batch) -> {
                  List<String> keys =
                      Schema.column(
                          connection,
                          "UPDATE t SET v = v + 1 WHERE " + batch.condition() + " RETURNING n");
                  if (dies && keys.contains("630")) {
                    Runtime.getRuntime().halt(9);
                  } else if (TaskContext.get().attemptNumber() == 0
                      && keys.stream().anyMatch(n -> Integer.parseInt(n) % 250 == 60)) {
                    throw new IllegalStateException("this attempt fails");
                  }
                })
            .run();
      }
    }
  }

  @Test
  void despiteFailedTasksAndAKilledDriver(@TempDir Path directory) throws Exception {
    db.numbers(1000);
    assertThat(Forked.start(directory, Driver.class, "1g", Map.of(), db.url(), "dies").waitFor())
        .isEqualTo(9);
    assertThat(db.table().backfill("raise").status().percent()).isStrictlyBetween(0.0, 100.0);
    db.table()
        .backfill("raise")
        .forEach(
            (connection, batch) ->
                Schema.column(connection, "UPDATE t SET v = v + 1 WHERE " + batch.condition()))
        .run();
    assertThat(BackfillIT.values(db)).containsExactly("1 x 1000");
  }
}
