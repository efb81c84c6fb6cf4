package dev.eachbatch.it.torture;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.apache.spark.sql.functions.col;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.Trigger;

/** Reads a {@link Bank} in every way, and asserts that each answer is right. */
final class Readings {
  enum Way {
    PLAIN,
    VIEW,
    SNAPSHOT,
    SHARED_SNAPSHOT,
    PAGES,
    AGGREGATE,
    LOOKUP,
    RUNTIME_FILTER,
    STREAM,
    COUNT,
    EXPORT,
    CHANGES
  }

  private static final String STABLE = "id <= " + Bank.ROWS;

  private final Schema db;
  private final Random random;
  private final Path checkpoint;
  private final Dataset<Row> front;
  private final String streamKey;
  private final String token;
  private final Map<Long, List<Long>> microBatches = new ConcurrentHashMap<>();

  private int runtimeFilters;

  /** {@code front} is a filtered Parquet table of the numbers up to {@link Bank#FRONT}. */
  Readings(Schema db, Random random, Path checkpoint, Dataset<Row> front) {
    this.db = db;
    this.random = random;
    this.checkpoint = checkpoint;
    this.front = front;
    this.streamKey = random.nextBoolean() ? "key=id" : "key=at, id";
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Map.of("url", db.url()))) {
      this.token = snapshot.token();
    }
    db.run("UPDATE t SET tag = tag WHERE id <= " + Bank.FRONT);
  }

  /** Returns how many joins have been given a runtime filter. */
  int runtimeFilters() {
    return runtimeFilters;
  }

  /** Runs one read, and calls {@code ready} once the catalog may be changed. */
  void run(Way way, String url, boolean standby, Runnable ready) throws Exception {
    List<String> options =
        List.of(
            "url=" + url,
            "batchRows=" + (50 + random.nextInt(200)),
            "numPartitions=" + (1 + random.nextInt(4)));
    boolean coin = random.nextBoolean();
    if (way != Way.SHARED_SNAPSHOT) {
      ready.run();
    }
    switch (way) {
      case PLAIN -> assertTags(db.read(with(options)).where(STABLE), Bank.ROWS);
      case VIEW -> assertOneMoment(db.read(with(options, "dbtable=v", "snapshot=" + coin)));
      case SNAPSHOT -> assertOneMoment(db.read(with(options, "snapshot=true")));
      case SHARED_SNAPSHOT -> shared(url, with(options, coin ? "dbtable=t" : "dbtable=v"), ready);
      case PAGES -> assertOneMoment(db.read(with(options, "strategy=pages")));
      case AGGREGATE -> {
        Dataset<Row> sums =
            db.read(with(options, "snapshot=" + coin))
                .where(STABLE)
                .selectExpr("count(*)", "sum(tag)");
        assertThat(sums.first().mkString(" "))
            .isEqualTo(Bank.ROWS + " " + 7L * Bank.ROWS * (Bank.ROWS + 1) / 2);
        assertThat(explain(sums)).contains("PushedAggregates");
      }
      case LOOKUP ->
          assertTags(
              db.table(with(options))
                  .lookup(spark().range(1, Bank.ROWS + 1))
                  .on("id", "id")
                  .select("tag")
                  .inner(),
              Bank.ROWS);
      case RUNTIME_FILTER -> {
        Dataset<Row> joined =
            db.read(with(options)).join(front, col(coin ? "id" : "place").equalTo(col("number")));
        assertTags(joined, Bank.FRONT);
        runtimeFilters +=
            joined.queryExecution().executedPlan().toString().contains(" IN dynamicpruning")
                ? 1
                : 0;
      }
      case EXPORT -> export(with(options));
      case CHANGES ->
          assertTags(
              db.read(with(options, "changedSince=" + token, "snapshot=" + coin))
                  .where("id <= " + Bank.FRONT),
              Bank.FRONT);
      case STREAM ->
          stream(
              with(
                  options,
                  "dbtable=log",
                  streamKey,
                  standby ? "settleTime=10ms" : "snapshot=false"));
      case COUNT ->
          assertThat(
                  db.table(
                          with(
                              options,
                              "where=tag BETWEEN 1 AND " + 7 * Bank.ROWS,
                              "snapshot=" + coin))
                      .count()
                      .run()
                      .count())
              .isEqualTo(Bank.ROWS);
    }
  }

  /**
   * Each export refreshes the one before. Child tables are exported as tables of their own, and a
   * migration may bring in a table that was left out.
   */
  private void export(String[] options) {
    Path dir = checkpoint.resolveSibling(db.name() + "-export");
    Exports.bare(db, ArrayUtils.add(options, "replaceChoices=true"))
        .include("(t|t[0-2])")
        .export(dir.toString());
    assertOneMoment(Exports.copy(db, dir, "t*"));
  }

  /** The oracle is the server's own answer under the snapshot, taken before the catalog changes. */
  private void shared(String url, String[] options, Runnable ready) throws SQLException {
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Map.of("url", url));
        Connection oracle = DriverManager.getConnection(url)) {
      Schema.column(
          oracle,
          "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '"
              + snapshot.id()
              + "'");
      List<String> expected =
          Schema.column(oracle, "SELECT concat_ws(' ', id, tag, balance) FROM t");
      Schema.column(oracle, "COMMIT");
      ready.run();
      List<Row> rows =
          db.read(with(List.of(options), "snapshotId=" + snapshot.id()))
              .select("id", "tag", "balance")
              .collectAsList();
      assertThat(rows.stream().map(row -> row.mkString(" ")).sorted().toList())
          .isEqualTo(expected.stream().sorted().toList());
    }
  }

  /** Asserts that every row committed before the stream began has arrived, and none twice. */
  private void stream(String[] options) throws Exception {
    List<Long> committed = db.column("SELECT id FROM log").stream().map(Long::valueOf).toList();
    VoidFunction2<Dataset<Row>, Long> sink = (batch, id) -> microBatches.put(id, numbers(batch));
    spark()
        .readStream()
        .format("eachbatch")
        .options(db.options(options))
        .load()
        .select("id")
        .writeStream()
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", checkpoint.toString())
        .foreachBatch(sink)
        .start()
        .awaitTermination();
    List<Long> arrived = microBatches.values().stream().flatMap(List::stream).toList();
    Set<Long> distinct = new HashSet<>(arrived);
    assertThat(distinct).hasSameSizeAs(arrived);
    assertThat(committed.stream().filter(id -> !distinct.contains(id)))
        .as("rows that were lost")
        .isEmpty();
  }

  private static void assertTags(Dataset<Row> read, int count) {
    List<Row> rows = read.selectExpr("bigint(id)", "bigint(tag)").collectAsList();
    assertEachOnce(rows.stream().map(row -> row.getLong(0)).toList(), count);
    assertThat(rows).allMatch(row -> Long.valueOf(7 * row.getLong(0)).equals(row.get(1)));
  }

  private static void assertOneMoment(Dataset<Row> read) {
    List<Row> rows = read.selectExpr("bigint(id)", "bigint(tag)", "balance").collectAsList();
    assertThat(rows).noneMatch(Row::anyNull);
    assertEachOnce(rows.stream().map(row -> row.getLong(1) / 7).toList(), Bank.ROWS + Bank.MOVERS);
    assertThat(rows)
        .allMatch(row -> row.getLong(0) > Bank.ROWS || row.getLong(1) == 7 * row.getLong(0));
    assertThat(rows.stream().mapToInt(row -> row.getInt(2)).sum()).isZero();
  }

  private static String[] with(List<String> options, String... more) {
    return Stream.concat(options.stream(), Stream.of(more)).toArray(String[]::new);
  }
}
