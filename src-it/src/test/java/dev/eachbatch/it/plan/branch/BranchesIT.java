package dev.eachbatch.it.plan.branch;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.CountResult;
import dev.eachbatch.it.backfill.BackfillIT;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Locks;
import dev.eachbatch.it.stream.StreamIT;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A table with too many partitions to lock at once, while its rows and its partitions change. */
class BranchesIT extends InSchema {
  private static final int ROWS = 1400;

  /** The days 0 to 13, with so many indexes that a branch is three leaves. */
  private void create(String key) {
    db.run(
        "CREATE TABLE t (n int, day int, tag int, v int NOT NULL DEFAULT 0, PRIMARY KEY (%s)) PARTITION BY RANGE (day)"
            .formatted(key));
    for (int day = 0; day < 14; day++) {
      db.run(
          "CREATE TABLE t%d PARTITION OF t FOR VALUES FROM (%d) TO (%d)"
              .formatted(day, 10 * day, 10 * day + 10));
    }
    db.run(
        "CREATE INDEX ON t (day);".repeat(20),
        "INSERT INTO t SELECT g, (g - 1) / 10, -g FROM generate_series(1, " + ROWS + ") g",
        "ANALYZE t");
  }

  private void split(int leaf) {
    db.run(
        """
        ALTER TABLE t DETACH PARTITION t%1$d;
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (%1$d0) TO (%1$d5);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (%1$d5) TO (%1$d0 + 10);
        INSERT INTO t TABLE t%1$d; DROP TABLE t%1$d"""
            .formatted(leaf));
  }

  @Test
  void aRowThatMovesToAnotherPartitionIsReadOnce() throws Exception {
    create("n, day");
    try (Gate gate = new Gate(db)) {
      Dataset<Row> rows = db.read(Gate.at(700), "numPartitions=1", "batchRows=100");
      CompletableFuture<List<Long>> read = CompletableFuture.supplyAsync(() -> numbers(rows));
      gate.awaitArrival();
      db.run("UPDATE t SET day = 139 - day WHERE n IN (1, 2, 3, 1400)");
      gate.open();
      assertEachOnce(read.get(), ROWS);
    }
    try (Gate gate = new Gate(db)) {
      CompletableFuture<Long> count =
          CompletableFuture.supplyAsync(() -> db.table(Gate.at(700)).count().run().count());
      gate.awaitArrival();
      db.run("UPDATE t SET day = 139 WHERE n BETWEEN 11 AND 20");
      gate.open();
      assertThat(count.get()).isEqualTo(ROWS);
    }
  }

  @Test
  void aKeyThatLeadsToItsLeafNeedsNoSnapshot() {
    create("day, n");
    assertThat(db.table().plan().toString()).contains("14 partitions").doesNotContain("snapshot");
    assertThat(
            lines(
                db.read("batchQuery=SELECT current_setting('transaction_isolation') FROM batch")
                    .distinct()))
        .containsExactly("read committed");
  }

  @ParameterizedTest
  @ValueSource(strings = {"n, day", "day, n"})
  void aPlanThatRunsAgainFindsNewAndSplitPartitions(String key) {
    create(key);
    Dataset<Row> rows = db.read();
    assertEachOnce(rows, ROWS);
    split(3);
    db.run(
        "CREATE TABLE rest PARTITION OF t DEFAULT", "INSERT INTO t VALUES (1401, -1), (1402, 500)");
    assertEachOnce(rows, ROWS + 2);
  }

  @ParameterizedTest
  @ValueSource(strings = {"strategy=index", "strategy=pages"})
  void theParentsPolicyDecidesEvenIfTheLeavesAreGranted(String strategy) {
    create("n, day");
    String role = db.role("pw");
    db.run(
        "GRANT SELECT ON ALL TABLES IN SCHEMA %1$s TO %1$s_reader".formatted(db.name()),
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON t USING (tag >= -950)");
    assertEachOnce(db.read(role, strategy), 950);
    assertThat(db.table(role).count().run().count()).isEqualTo(950);
    assertThat(
            failure(
                () ->
                    db.read(role, strategy, "sessionInitStatement=SET row_security = off").count()))
        .contains("the setting row_security is off");
  }

  @Test
  void eachLeafIsReadByItsOwnBestIndex() {
    create("n, day");
    db.run(
        "INSERT INTO t SELECT g, 55, -g FROM generate_series(2001, 60000) g",
        "CREATE INDEX ON t5 (tag)",
        "VACUUM ANALYZE t5");
    Cost cost =
        Cost.of(
            db,
            () ->
                assertThat(numbers(db.read("batchRows=1000").where("tag = -30000")))
                    .containsExactly(30_000L));
    assertThat(cost.fetches()).as("one for each branch, and no walk of t5").isLessThan(10);
  }

  @Test
  void aCountResumesUnlessAPartitionAheadIsGone() {
    create("day, n");
    CountResult begun =
        db.table("batchRows=150").count().stopWhen(soFar -> soFar.count() > 500).run();
    assertThat(begun.done()).isFalse();

    db.run("DROP TABLE t0");
    assertThat(db.table().count().resumeFrom(begun.token()).run().count()).isEqualTo(ROWS);
    split(12);
    assertThat(failure(() -> db.table().count().resumeFrom(begun.token()).run()))
        .contains("was dropped, detached or split");
  }

  /** The stored token has counted the days below 55, and stands in the partitions t4 to t7. */
  @Test
  void opensATokenWithLeaves() {
    create("day, n");
    List<String> oids = db.column("SELECT ('t' || g)::regclass::oid FROM generate_series(4, 13) g");
    UUID digest =
        UUID.nameUUIDFromBytes(("[\"" + String.join("\",\"", oids) + "\"]").getBytes(UTF_8));
    String json =
        """
        {"position":{"version":2,"table":"%s.t","key":"day, n","values":["55","551"],"after":false,"oid":%d,"order":"<, <","trail":null},
         "rows":"e2a40307-66d5-3587-b9d8-ff11e0a260f3","count":550,"done":false,
         "leaves":{"from":%s,"through":%s,"last":%s,"digest":"%s"}}"""
            .formatted(
                db.name(),
                db.number("SELECT 't'::regclass::oid"),
                oids.get(0),
                oids.get(3),
                oids.get(9),
                digest);
    assertThat(
            db.table()
                .count()
                .resumeFrom(Base64.getUrlEncoder().encodeToString(json.getBytes(UTF_8)))
                .run()
                .count())
        .isEqualTo(ROWS);
  }

  @Test
  void opensALedgerWithBranches() throws IOException {
    create("n, day");
    db.run(
        Files.readString(Path.of("src/test/resources/ledger-2-branches.sql"))
            .replace(":schema", db.name()),
        "UPDATE t SET v = 1 WHERE n <= 300 OR n BETWEEN 701 AND 850");
    assertThat(db.table().backfill("raise").set("v = v + 1").run().rows()).isEqualTo(950);
    assertThat(BackfillIT.values(db)).containsExactly("1 x " + ROWS);
  }

  @ParameterizedTest
  @ValueSource(strings = {"day", "n % 140"})
  void aStreamMergesItsBranchesInKeyOrder(String day, @TempDir Path out) throws Exception {
    create("n, day");
    db.run("UPDATE t SET day = " + day, "DELETE FROM t WHERE n = 900");
    StreamingQuery query =
        StreamIT.start(db, out, Trigger.AvailableNow(), "maxRowsPerTrigger=600", "batchRows=100");
    query.awaitTermination();
    List<Long> sizes =
        Stream.of(query.recentProgress()).map(progress -> progress.numInputRows()).toList();
    assertThat(sizes).hasSizeBetween(3, 4).allMatch(rows -> rows <= 600);
    db.run("INSERT INTO t VALUES (900, 3)");
    assertThat(failure(() -> StreamIT.export(db, out)))
        .contains("rows have appeared with lower keys");
    db.run(
        "DELETE FROM t WHERE n = 900",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        "INSERT INTO t VALUES (1401, 500), (1402, 0)");
    assertThat(numbers(StreamIT.export(db, out))).hasSize(ROWS + 1).doesNotHaveDuplicates();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aStreamReadsARowThatMovesToAnotherPartitionOnce(boolean foreachBatch, @TempDir Path out)
      throws Exception {
    create("n, day");
    List<Long> seen = new CopyOnWriteArrayList<>();
    try (Gate gate = new Gate(db)) {
      DataStreamWriter<Row> writer =
          spark()
              .readStream()
              .format("eachbatch")
              .options(db.options(Gate.at(700), "numPartitions=1"))
              .load()
              .writeStream()
              .trigger(Trigger.AvailableNow())
              .option("checkpointLocation", out.toString());
      VoidFunction2<Dataset<Row>, Long> collect = (rows, id) -> seen.addAll(numbers(rows));
      StreamingQuery query =
          (foreachBatch ? writer.foreachBatch(collect) : writer.format("memory").queryName("moved"))
              .start();
      gate.awaitArrival();
      db.run("UPDATE t SET day = 139 - day WHERE n IN (1, 2, 3, 1300)");
      gate.open();
      query.awaitTermination();
    }
    assertEachOnce(foreachBatch ? seen : numbers(spark().table("moved")), ROWS);
    await("the snapshot is released", () -> db.backends("backend_xmin IS NOT NULL") == 0);
  }

  @Test
  void aDeleteByPagesTakesAFewPartitionsAtATime() throws Exception {
    create("n, day");
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    Backfill purge =
        db.table("strategy=pages")
            .backfill("purge")
            .delete()
            .where("CASE WHEN n % 100 = 0 THEN pg_sleep(0.01) IS NOT NULL END");
    assertThat(
            Locks.mostDuring(
                db,
                () ->
                    assertThat(purge.run().status())
                        .extracting(BackfillStatus::done, BackfillStatus::rows)
                        .containsExactly(true, 14L)))
        .isBetween(1L, 250L);
  }

  @Test
  void aBackfillResumesAfterASplit() {
    create("n, day");
    Backfill backfill =
        db.table("batchRows=150", "numPartitions=1").backfill("raise").set("v = v + 1");
    assertThat(backfill.dryRun().advice().toString())
        .contains("too many partitions to lock at once");
    assertThat(backfill.maxBatches(5).run().done()).isFalse();
    assertThat(failure(db.table().backfill("raise").forEach((connection, batch) -> {})::amend))
        .contains("cannot be amended to forEach");

    split(5);
    assertThat(backfill.maxBatches(1000).run().done()).isTrue();
    assertThat(BackfillIT.values(db)).containsExactly("1 x " + ROWS);
  }

  @Test
  void aBackfillCannotMoveRowsToAPartitionThatIsYetToCome() {
    create("n, day");
    assertThat(failure(db.table("key=n").backfill("move").set("day = 139, v = v + 1")::run))
        .contains("cannot assign column \"day\", by which");
  }

  @Test
  void aLedgerCannotMakeItsRunnerRunOtherSql() {
    create("day, n");
    Backfill backfill = db.table("batchRows=150").backfill("raise").set("v = v + 1");
    backfill.maxBatches(1).run();
    db.run(
        "UPDATE eachbatch_backfills_partitions SET branch = array_replace(branch, branch[3], 'pg_sleep(1) IS NOT NULL') WHERE partition = 2");
    assertThat(failure(backfill::run))
        .contains("the branch of partition 2 is no part of the table");
  }

  @Test
  void workInTheOrderOfTheKeyTakesTheTableWhole() {
    create("n, day");
    List<Long> sizes = new ArrayList<>();
    db.table("batchRows=500")
        .batches()
        .forEach(
            batch -> sizes.add(db.number("SELECT count(*) FROM t WHERE " + batch.condition())));
    assertThat(sizes).containsExactly(500L, 500L, 400L);
    assertThat(db.table("distinctKeys=true", "key=n").plan().advice().toString())
        .contains("locks its partitions and their indexes, about");
  }
}
