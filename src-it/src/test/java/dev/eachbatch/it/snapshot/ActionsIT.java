package dev.eachbatch.it.snapshot;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.linesAround;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Count;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.storage.RDDBlockId;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;

/** Each action sees one moment of the database, which is neither stale nor a mix of two. */
class ActionsIT extends InSchema {
  private static final int ROWS = 4000;
  private static final String MOVE = "UPDATE t SET v = v + 1 WHERE n <= 500 OR n > 3900";

  @BeforeEach
  void fill() {
    db.run("CREATE TABLE t AS SELECT generate_series(1, " + ROWS + ") AS n, 0 AS v; ANALYZE t");
  }

  @AfterEach
  void releaseAll() {
    spark().catalog().clearCache();
    await("the snapshots are released", () -> db.backends("true") == 0);
  }

  @Test
  void aChosenKeyThatIsNotUniqueIsReadUnderASnapshot() {
    db.run("UPDATE t SET v = n; CREATE INDEX ON t (v)");
    Runnable touch = () -> db.run("UPDATE t SET v = v + 10000 WHERE n <= 100");
    Dataset<Row> rows = db.read("batchRows=1000").select("n");
    assertEachOnce(linesAround(rows, touch).stream().map(Long::valueOf).toList(), ROWS);
    db.run("UPDATE t SET v = n");
    Count count =
        db.table("batchRows=1000")
            .count()
            .stopWhen(
                soFar -> {
                  db.run("UPDATE t SET v = v + 10000 WHERE v <= 100");
                  return false;
                });
    assertThat(count.run().count()).isEqualTo(ROWS);
    assertThat(db.table().plan().toString()).contains("not unique, so under a snapshot");
    assertThat(explain(db.read("key=v"))).doesNotContain("(snapshot ");
  }

  @Test
  void aRuntimeFilterOnAnotherColumnThanTheKeyMissesNoRowThatMoves(@TempDir Path directory) {
    db.run(
        "UPDATE t SET v = n; ALTER TABLE t ADD PRIMARY KEY (n); CREATE INDEX ON t (v); ANALYZE t");
    String small = directory.resolve("small").toString();
    spark()
        .sql("SELECT int(id) AS v, int(id <= 300) AS wanted FROM range(1, 999)")
        .write()
        .parquet(small);
    Dataset<Row> joined =
        db.read("batchRows=100", "numPartitions=3")
            .join(spark().read().parquet(small).where("wanted = 1").hint("broadcast"), "v")
            .select("n");
    assertEachOnce(
        linesAround(joined, () -> db.run("UPDATE t SET v = 301 - v WHERE v <= 300")).stream()
            .map(Long::valueOf)
            .toList(),
        300);
  }

  @Test
  void distinctValuesComeFromOneSkipScanOrFromTheKey() {
    db.run(
        "UPDATE t SET v = n % 9; ALTER TABLE t ADD PRIMARY KEY (n); CREATE INDEX ON t (v); ANALYZE t");
    assertThat(Cost.of(db, () -> db.read().select("v").distinct().collect()).fetchedRows())
        .isEqualTo(9);
    // Between two skip scans, all rows could move from the values ahead to a new value behind.
    db.run("DELETE FROM t WHERE n > 40");
    assertThat(
            Cost.of(db, () -> db.read("batchRows=4").select("v").distinct().collect())
                .fetchedRows())
        .isEqualTo(40);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aCacheThatTwoActionsFillHasOneMoment(boolean atOnce) {
    Dataset<Row> rows = db.read("batchRows=1000").cache();
    rows.takeAsList(1);
    db.run(MOVE);
    if (!atOnce) {
      await("the snapshot is released", () -> db.backends("true") == 0);
    }
    assertOneMoment(rows.collectAsList());
  }

  @Test
  void aCachedRddThatTwoActionsFillHasOneMoment() {
    JavaRDD<Row> rows = db.read("batchRows=1000").javaRDD().cache();
    rows.take(1);
    db.run(MOVE);
    assertOneMoment(rows.collect());
    rows.unpersist();
  }

  @Test
  void aLostPartOfACacheIsNotFilledFromAnotherMoment() {
    JavaRDD<Row> rows = db.read("batchRows=1000").javaRDD().cache();
    Runnable lose =
        () -> {
          await("the snapshot is released", () -> db.backends("true") == 0);
          SparkEnv.get().blockManager().removeBlock(new RDDBlockId(rows.id(), 0), true);
        };
    assertOneMoment(rows.collect());
    lose.run();
    db.run(MOVE);
    assertThat(failure(rows::collect)).contains("at an earlier moment", "Run the action again");
    assertOneMoment(rows.collect());
    rows.unpersist();
  }

  @Test
  void aSecondActionDoesNotJoinAnOldBroadcastWithNewRows() {
    Dataset<Row> changed =
        db.read("snapshot=true")
            .as("a")
            .join(db.read("snapshot=true").hint("broadcast").as("b"), "n")
            .where("a.v <> b.v");
    assertThat(changed.collectAsList()).isEmpty();
    db.run(MOVE);
    assertThat(failure(changed::collectAsList)).contains("read earlier and kept");
    assertThat(changed.select("*").collectAsList()).isEmpty();
  }

  @Test
  void anIteratorOverAJoinHasTheMomentOfItsBroadcast() throws Exception {
    Dataset<Row> both =
        db.read("snapshot=true", "batchRows=1000")
            .as("a")
            .join(db.read("snapshot=true").hint("broadcast").as("b"), "n")
            .selectExpr("a.v - b.v");
    try (Background moves =
        new Background(db, (connection, random) -> Schema.column(connection, MOVE))) {
      assertThat(linesAround(both, () -> {})).hasSize(ROWS).containsOnly("0");
      assertThat(moves.rounds()).isPositive();
    }
  }

  @Test
  void aLostPartOfAShuffleIsNotWrittenFromAnotherMoment() {
    JavaRDD<Row> rows = db.read("batchRows=1000").javaRDD().repartition(2);
    assertOneMoment(rows.collect());
    MapOutputTrackerMaster outputs = (MapOutputTrackerMaster) SparkEnv.get().mapOutputTracker();
    int shuffle = spark().sparkContext().newShuffleId() - 1;
    outputs.unregisterMapOutput(shuffle, 0, SparkEnv.get().blockManager().shuffleServerId());
    db.run(MOVE);
    assertThat(failure(rows::collect)).contains("at an earlier moment", "Run the action again");
    assertOneMoment(rows.collect());
  }

  @Test
  void aSecondActionFindsAValueThatVoidsTheLimitOfItsTopN() {
    db.run(
        "CREATE TABLE prices (price numeric(5, 2) PRIMARY KEY); INSERT INTO prices VALUES (1), (2)");
    Dataset<Row> least =
        db.read("dbtable=prices", "onUnrepresentable=null").orderBy("price").limit(1);
    assertThat(explain(least)).contains("PushedTopN");
    assertThat(least.collectAsList().get(0).getDecimal(0)).isEqualByComparingTo("1");
    db.run("INSERT INTO prices VALUES ('NaN')");
    assertThat(least.collectAsList().get(0).isNullAt(0)).isTrue();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1})
  void aStageThatTwoJobsShareKeepsItsMomentWhenOneIsCancelled(int cancelled) throws Exception {
    try (Gate gate = new Gate(db)) {
      JavaRDD<Row> rows =
          db.read("batchRows=500", "where=CASE WHEN n IN (1, 1000) THEN gate() ELSE true END")
              .javaRDD()
              .repartition(2);
      List<JavaFutureAction<List<Row>>> jobs = List.of(rows.collectAsync(), rows.collectAsync());
      gate.awaitArrival();
      jobs.get(cancelled).cancel(true);
      await(
          "the job has ended",
          () -> spark().sparkContext().statusTracker().getActiveJobIds().length == 1);
      db.run(MOVE);
      gate.open();
      assertOneMoment(jobs.get(1 - cancelled).get());
    }
  }

  @Test
  void actionsInsideForeachBatchSeeEachOthersWrites() throws Exception {
    db.run("CREATE TABLE source AS SELECT 1 AS n; ALTER TABLE source ADD PRIMARY KEY (n)");
    List<Long> counts = new CopyOnWriteArrayList<>();
    Dataset<Row> rows = db.read();
    VoidFunction2<Dataset<Row>, Long> count =
        (batch, id) -> {
          ExecutorService pool = Executors.newSingleThreadExecutor();
          for (Callable<Long> action :
              List.<Callable<Long>>of(
                  rows::count,
                  () -> rows.javaRDD().count(),
                  () -> pool.submit(() -> rows.count()).get())) {
            for (int twice = 0; twice < 2; twice++) {
              counts.add(action.call() - ROWS);
              db.run("INSERT INTO t VALUES (0, 0)");
            }
          }
          pool.shutdown();
        };
    spark()
        .readStream()
        .format("eachbatch")
        .options(db.options("dbtable=source"))
        .load()
        .writeStream()
        .trigger(Trigger.AvailableNow())
        .foreachBatch(count)
        .start()
        .awaitTermination();
    assertThat(counts).containsExactly(0L, 1L, 2L, 3L, 4L, 5L);
  }

  @Test
  void anActionOnAnRddHasOneMomentInAllItsStages() throws Exception {
    JavaPairRDD<Integer, Integer> pairs =
        db.read("batchRows=1000")
            .javaRDD()
            .mapToPair(row -> new Tuple2<>(row.getInt(0), row.getInt(1)));
    try (Background moves =
        new Background(db, (connection, random) -> Schema.column(connection, MOVE))) {
      assertThat(pairs.join(pairs.filter(pair -> true)).values().collect())
          .hasSize(ROWS)
          .allMatch(both -> both._1().equals(both._2()));
      assertThat(moves.rounds()).isPositive();
    }
  }

  private static void assertOneMoment(List<Row> rows) {
    assertEachOnce(rows.stream().map(row -> (long) row.getInt(0)).toList(), ROWS);
    assertThat(rows.stream().mapToInt(row -> row.getInt(1)).sum()).isIn(0, 600);
  }
}
