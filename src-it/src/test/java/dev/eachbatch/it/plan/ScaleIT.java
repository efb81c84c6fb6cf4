package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Plan;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tables that are large enough to be planned from a sample. */
class ScaleIT {
  private static final int ROWS = 1_200_000;
  private static Schema db;

  @BeforeAll
  static void fill() {
    db = new Schema();
    db.run(
        "CREATE TABLE t AS SELECT g AS n, nullif(hashint4(g) % 50, 0) AS a FROM generate_series(1, "
            + ROWS
            + ") g",
        "ALTER TABLE t ADD PRIMARY KEY (n)",
        "CREATE INDEX ON t (a DESC, n)",
        "VACUUM t");
  }

  @AfterAll
  static void drop() throws SQLException {
    db.close();
  }

  @ParameterizedTest
  @ValueSource(strings = {"key=n", "key=a DESC, n"})
  void sampledPartitionsAreBalancedAndHoldEachRowOnce(String key) {
    Plan plan = db.table(key, "numPartitions=8").plan();
    assertThat(plan.sampled()).isTrue();
    assertThat(plan.toString()).contains("8, from a sample");
    Row sums =
        db.read(key, "numPartitions=8", "batchRows=20000")
            .selectExpr("n", "spark_partition_id() AS p")
            .groupBy("p")
            .agg(functions.expr("count(*) AS rows"), functions.expr("sum(n) AS n"))
            .selectExpr("sum(rows)", "sum(n)", "max(rows) / avg(rows)")
            .first();
    assertThat(List.of(sums.getLong(0), sums.getLong(1)))
        .containsExactly((long) ROWS, ROWS * (ROWS + 1L) / 2);
    assertThat(sums.getDouble(2)).isLessThan(1.3);
  }

  @Test
  void planningReadsASampleAndNotTheKey() {
    long index = db.number("SELECT pg_relation_size('t_pkey') / 8192");
    assertThat(Cost.of(db, () -> db.read().rdd().getNumPartitions()).buffers())
        .isBetween(100L, index / 4);
  }

  @Test
  void missingOrStaleStatisticsCostNeitherRowsNorSmallBatches() {
    String create = "CREATE TABLE %s (n int PRIMARY KEY%s) WITH (autovacuum_enabled = false)";
    db.run(create.formatted("drifted", ""), "INSERT INTO drifted SELECT n FROM t");
    assertReadInBatches("drifted", ROWS, true);

    // The statistics promise too many rows, and a third of the sampled pages are empty.
    db.run("ANALYZE drifted", "DELETE FROM drifted WHERE n > 800000");
    assertReadInBatches("drifted", 800_000, true);

    // The statistics promise a few rows a page, so the table is taken for a small one.
    db.run(
        create.formatted("grown", ", pad text"),
        "INSERT INTO grown SELECT n, repeat('x', 1500) FROM t WHERE n <= 100",
        "ANALYZE grown",
        "INSERT INTO grown SELECT n FROM t WHERE n > 100");
    assertReadInBatches("grown", ROWS, false);
  }

  private static void assertReadInBatches(String table, int rows, boolean sampled) {
    String[] options = {"dbtable=" + table, "numPartitions=4", "batchRows=10000"};
    assertThat(db.table(options).plan().sampled()).as("sampled").isEqualTo(sampled);
    Cost cost = Cost.of(db, () -> assertEachOnce(db.read(options), rows));
    assertThat(cost.fetchedRows()).isEqualTo(rows);
    assertThat(cost.fetches()).isGreaterThanOrEqualTo(rows / 10_000);
  }

  @Test
  void aNarrowRangeIsStillWalkedOnTheDriver() {
    assertThat(db.table("indexWhere=n <= 5000", "batchRows=1000").plan().toString())
        .contains("5 of 1000 rows", "walked on the driver");
    assertEachOnce(db.read("batchRows=1000").where("n <= 5000"), 5000);
  }

  @Test
  void aBackfillIsLaidOutFromASampleToo() {
    assertThat(
            db.table()
                .backfill("all")
                .lockRows(false)
                .statement("SELECT FROM batch WHERE n % 1000 = 0")
                .run()
                .rows())
        .isEqualTo(ROWS / 1000);
  }

  @Test
  void consecutiveKeysAreHardlyWalkedAndAGapCostsOneBatch() {
    db.run(
        "CREATE TABLE gaps AS SELECT CASE WHEN n <= 1100000 THEN n + n / 400000 * 1000000000000 ELSE 9223372036854775807 - (%d - n) END AS n FROM t"
            .formatted(ROWS),
        "ALTER TABLE gaps ADD PRIMARY KEY (n)",
        "VACUUM gaps");
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(
                        db.read(
                                "dbtable=gaps",
                                "numPartitions=1",
                                "batchRows=2000",
                                "pushDownAggregate=false")
                            .selectExpr("count(*)", "string(sum(decimal(n % 1000003)))")
                            .first()
                            .mkString(" "))
                    .isEqualTo(
                        db.column("SELECT count(*) || ' ' || sum(n % 1000003) FROM gaps").get(0)));
    assertThat(cost.fetches()).isBetween(ROWS / 2000L, ROWS / 2000L + 4);
    assertThat(cost.statements() - cost.fetches())
        .as("steps of the walk")
        .isBetween(4L, cost.fetches() / 3);

    // Under a filter, the rows that a batch returns say nothing of how full its range is.
    Cost blind =
        Cost.of(
            db,
            () ->
                assertThat(
                        db.read("dbtable=gaps", "numPartitions=1", "batchRows=2000")
                            .where("n <> 5")
                            .count())
                    .isEqualTo(ROWS - 1));
    assertThat(blind.fetches()).isBetween(ROWS / 2000L, ROWS / 2000L + 4);
    assertThat(blind.statements() - blind.fetches())
        .as("steps of the walk")
        .isBetween(4L, blind.fetches() / 6);
  }

  @Test
  void aRoundTripFindsManyBoundaries() {
    Cost.of(
        db,
        () ->
            assertThat(db.table("indexWhere=n <= 100000", "batchRows=100").plan().partitions())
                .hasSize(16));
    assertThat(
            db.number(
                "SELECT sum(calls) FROM extensions.pg_stat_statements WHERE query LIKE 'DECLARE%'"))
        .isBetween(16L, 50L);
  }

  @Test
  void readingAheadStopsOneBatchAheadAndHoldsNothingOpen() {
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(
                        db.read("batchRows=1000", "numPartitions=1", "pushDownLimit=false")
                            .javaRDD()
                            .mapPartitions(
                                rows -> {
                                  for (int i = 0; i < 2500 && rows.hasNext(); i++) {
                                    rows.next();
                                  }
                                  await(
                                      "a fourth batch is fetched",
                                      () -> Cost.calls(db, "SELECT eachbatch.") >= 4);
                                  await("reading ahead has stopped", ScaleIT::readingAheadWaits);
                                  return List.of(db.backends("state <> 'idle'")).iterator();
                                })
                            .collect())
                    .containsExactly(0L));
    assertThat(cost.fetches()).isEqualTo(4);
    await("its backend is gone", () -> db.backends("true") == 0);
  }

  private static boolean readingAheadWaits() {
    return Thread.getAllStackTraces().keySet().stream()
        .anyMatch(
            thread ->
                thread.getName().equals("eachbatch-read-ahead")
                    && thread.getState() == Thread.State.WAITING);
  }
}
