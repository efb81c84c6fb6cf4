package dev.eachbatch.it.throttle;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.linesAround;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests that a job keeps to its timeouts and rates, yields to locks, and stops when it is
 * cancelled.
 */
class GentlenessIT extends InSchema {
  private static final String SLEEP =
      "where=CASE WHEN %s THEN pg_sleep(%s) IS NOT NULL ELSE true END";

  @ParameterizedTest
  @ValueSource(strings = {"index", "pages"})
  void aSlowBatchIsHalved(String strategy) {
    db.numbers(2000);
    Dataset<Row> rows =
        db.read(
            "strategy=" + strategy,
            "statementTimeout=400 ms",
            SLEEP.formatted("n % 200 = 0", 0.08));
    assertEachOnce(rows, 2000);
    assertThat(
            rows.queryExecution()
                .executedPlan()
                .collectLeaves()
                .head()
                .metrics()
                .apply("repeats")
                .value())
        .isPositive();
  }

  @Test
  void aSlowRowFailsClearly() {
    db.numbers(16);
    assertThat(
            failure(() -> db.read("statementTimeout=200ms", SLEEP.formatted("n = 11", 5)).count()))
        .contains("[11, 12) takes longer than statementTimeout (200 ms) and cannot be halved");
  }

  @Test
  void aSlowStepOfTheWalkIsHalved() {
    db.numbers(60);
    assertEachOnce(
        db.read(
            "statementTimeout=300ms",
            "batchRows=60",
            "indexWhere=pg_sleep(0.01 + n * 0) IS NOT NULL"),
        60);
  }

  @Test
  void anOperatorsCancelIsNotRetried() throws Exception {
    db.numbers(10);
    try (Gate gate = new Gate(db)) {
      CompletableFuture<String> result =
          CompletableFuture.supplyAsync(() -> failure(() -> db.read(Gate.at(5)).count()));
      gate.awaitArrival();
      db.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE " + Gate.WAITING);
      assertThat(result.get()).contains("someone cancelled it");
    }
  }

  @Test
  void aBatchIsOneNamedReadOnlyTransaction() {
    db.numbers(4);
    String query =
        "batchQuery=SELECT now(), current_setting('transaction_read_only') AS ro, current_setting('application_name') AS name, current_setting('statement_timeout') AS st, current_setting('lock_timeout') AS lt FROM batch";
    Dataset<Row> rows = db.read(query, "batchRows=2", "numPartitions=1");
    assertThat(lines(rows.drop("now").distinct()))
        .containsExactly(
            "on | eachbatch %s p0 %s.t | 30s | 500ms"
                .formatted(spark().sparkContext().applicationId(), db.name()));
    assertThat(rows.select("now").distinct().count()).isEqualTo(2);
  }

  @Test
  void aLockedTableIsWaitedForWithoutQueueing() throws Exception {
    db.numbers(100);
    Dataset<Row> rows = db.read("lockTimeout=50ms", "batchRows=10");
    rows.collectAsList();
    try (Connection ddl = db.connect()) {
      Schema.column(ddl, "BEGIN; LOCK t");
      CompletableFuture<List<Long>> result = CompletableFuture.supplyAsync(() -> numbers(rows));
      Set<String> waiters = new HashSet<>();
      await(
          "it has backed off and come again",
          () -> {
            waiters.addAll(
                db.column(
                    "SELECT virtualtransaction FROM pg_locks WHERE NOT granted AND relation = 't'::regclass"));
            return waiters.size() > 2;
          });
      Schema.column(ddl, "COMMIT");
      assertEachOnce(result.get(), 100);
    }
  }

  @Test
  void theRateIsSharedOutAsSmallBatchesThatWait() {
    db.numbers(600);
    Dataset<Row> rows =
        db.read(
            "maxRowsPerSecond=200",
            "batchQuery=SELECT n, floor(extract(epoch FROM now()))::bigint AS second FROM batch");
    List<Row> all = rows.collectAsList();
    assertEachOnce(all.stream().map(row -> (long) row.getInt(0)).toList(), 600);
    // A slow machine only lowers these counts. A second can hold its own share and the start of the
    // next.
    assertThat(
            all.stream()
                .collect(Collectors.groupingBy(row -> row.getLong(1), Collectors.counting()))
                .values())
        .hasSizeGreaterThanOrEqualTo(2)
        .allMatch(count -> count <= 400);
    assertThat(rows.rdd().getNumPartitions()).isEqualTo(2);
  }

  @ParameterizedTest
  @ValueSource(ints = {10, 100_000})
  void aSlowConsumerHoldsNothingOpen(int width) {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, repeat('x', %d) AS pad FROM generate_series(1, 1000) g; ALTER TABLE t ADD PRIMARY KEY (n)"
            .formatted(width));
    String url = db.url();
    db.read("batchRows=1000")
        .foreachPartition(
            (ForeachPartitionFunction<Row>)
                rows -> {
                  try (Connection watcher = DriverManager.getConnection(url)) {
                    int seen = 0;
                    for (; rows.hasNext(); seen++) {
                      assertThat(rows.next().getString(1)).hasSize(width);
                      if (seen % 100 == 50) {
                        String busy =
                            "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'eachbatch%' AND state <> 'idle'";
                        await("nothing is open", () -> Schema.column(watcher, busy).isEmpty());
                      }
                    }
                    assertThat(seen).isEqualTo(1000);
                  }
                });
  }

  @Test
  void aBatchThatCannotBeCutIsStreamed() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, 1 AS same, repeat('x', 100000) AS pad FROM generate_series(1, 600) g; CREATE INDEX ON t (same)");
    for (String relation : List.of("dbtable=t", "query=TABLE t")) {
      assertEachOnce(db.read(relation).where("length(pad) = 100000").select("n"), 600);
    }
    assertThat(db.read("query=TABLE t", "pushDownLimit=false").limit(1).collectAsList()).hasSize(1);
    await("the abandoned stream is gone", () -> db.backends("true") == 0);
  }

  @Test
  void aBatchAmongOthersIsStreamedToo() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, CASE WHEN g BETWEEN 51 AND 550 THEN 51 ELSE g END AS k, repeat('x', 100000) AS pad, 1.0::numeric(3,1) AS x FROM generate_series(1, 600) g; CREATE INDEX ON t (k)");
    Dataset<Row> rows =
        db.read("key=k", "batchRows=10", "numPartitions=1").where("crc32(pad) > x").select("n");
    assertEachOnce(rows, 600);
    db.run("UPDATE t SET x = 'NaN' WHERE n = 550");
    assertThat(failure(rows::collectAsList)).containsPattern("batch .*51.*551.*\"x\" holds NaN");
  }

  @Test
  void aCancelledJobLeavesNoBackend() throws Exception {
    db.numbers(100);
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows =
          db.read(Gate.at(50), "snapshot=true", "statementTimeout=0", "batchRows=10");
      CompletableFuture<Throwable> result =
          CompletableFuture.supplyAsync(() -> catchThrowable(rows::collectAsList));
      gate.awaitArrival();
      spark().sparkContext().cancelAllJobs();
      assertThat(result.get()).hasMessageContaining("cancelled");
      await("no backend is left", () -> db.backends("true") == 0);
    }
  }

  @Test
  void anInterruptedWalkLeavesNoBackend() throws Exception {
    db.numbers(100);
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows =
          db.read(Gate.at(50).replace("where", "indexWhere"), "statementTimeout=0", "batchRows=10");
      AtomicReference<String> error = new AtomicReference<>();
      Thread driver = new Thread(() -> error.set(failure(rows::collectAsList)));
      driver.start();
      gate.awaitArrival();
      driver.interrupt();
      driver.join();
      assertThat(error.get()).contains("cancelled");
      await("no backend is left", () -> db.backends("true") == 0);
    }
  }

  @Test
  void cancellingAJobGroupStopsTheDriversWalk() throws Exception {
    db.numbers(100);
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows =
          db.read(Gate.at(50).replace("where", "indexWhere"), "statementTimeout=0", "batchRows=10");
      FutureTask<String> error =
          new FutureTask<>(
              () -> {
                spark().sparkContext().setJobGroup(db.name(), "a walk", false);
                return failure(rows::collectAsList);
              });
      new Thread(error).start();
      gate.awaitArrival();
      spark().sparkContext().cancelJobGroup(db.name());
      await("the walk has stopped", error::isDone);
      assertThat(error.get()).contains("cancelled");
      await("no backend is left", () -> db.backends("true") == 0);
    }
  }

  @Test
  void aReadStopsWhenItsIndexIsDroppedButNotWhenItIsReplaced() {
    db.numbers(1000);
    List<String> replaced =
        linesAround(
            db.read("batchRows=100"),
            () ->
                db.run("CREATE UNIQUE INDEX fresh ON t (n); ALTER TABLE t DROP CONSTRAINT t_pkey"));
    assertThat(replaced).hasSize(1000).doesNotHaveDuplicates();
    assertThat(
            failure(() -> linesAround(db.read("batchRows=100"), () -> db.run("DROP INDEX fresh"))))
        .contains("the index on (n) has been dropped, so each batch would scan the table");
  }

  /** A rate is shared among a fixed number of tasks, or each new executor would add to it. */
  @Test
  void aRateHasNoMoreTasksThanShares() {
    db.numbers(6000);
    assertThat(db.table("maxRowsPerSecond=200", "numPartitions=16").plan().partitions()).hasSize(2);
  }
}
