package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.PgBouncer;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Through a pooler in transaction mode, with no option to say so. */
class PgBouncerIT {
  @Test
  void everythingWorksAndNothingLeaks(@TempDir Path directory) throws Exception {
    PgBouncer.assumeInstalled();
    try (Cluster server = new Cluster(directory.resolve("data"));
        PgBouncer pooler = new PgBouncer(server, directory, 3);
        Schema db = new Schema(server.url())) {
      db.numbers(4000);
      String url = "url=" + Database.with(pooler.url(), "currentSchema=" + db.name());
      assertEachOnce(
          db.read(
              url,
              "batchRows=50",
              "sessionInitStatement=SET app.tenant = 7",
              "where=current_setting('app.tenant') = '7'"),
          4000);
      assertThat(db.table(url, "batchRows=50").count().run().count()).isEqualTo(4000);
      assertEachOnce(StreamIT.export(db, directory, url), 4000);
      assertEachOnce(
          db.read(url, "statementTimeout=300ms", "where=n % 500 > 0 OR pg_sleep(0.08) IS NOT NULL"),
          4000);
      try (Background transfers = Background.transfers(db, 4000);
          Snapshot snapshot = EachBatch.snapshot(spark(), db.options(url))) {
        for (String option :
            List.of("snapshot=true", "strategy=pages", "snapshotId=" + snapshot.id())) {
          assertThat(lines(db.sql("SELECT sum(v), count(*) FROM t", url, option, "batchRows=200")))
              .containsExactly("0 | 4000");
        }
        assertThat(transfers.rounds()).isGreaterThan(10);
      }
      try (Gate gate = new Gate(db)) {
        CompletableFuture<List<Long>> killed =
            CompletableFuture.supplyAsync(() -> numbers(db.read(url, Gate.at(7))));
        gate.awaitArrival();
        db.run(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE " + Gate.WAITING);
        gate.open();
        assertEachOnce(killed.get(), 4000);
      }
      try (Gate gate = new Gate(db)) {
        CompletableFuture<String> cancelled =
            CompletableFuture.supplyAsync(
                () ->
                    catchThrowable(db.read(url, Gate.at(7), "snapshot=true")::count).getMessage());
        gate.awaitArrival();
        spark().sparkContext().cancelAllJobs();
        assertThat(cancelled.get()).contains("cancelled");
        await("no transaction is left", () -> db.backends("state <> 'idle'") == 0);
      }

      assertThat(failure(() -> db.read(url, "options=-c work_mem=8MB")))
          .contains("unsupported startup parameter", "use sessionInitStatement");
      assertThat(
              catchThrowableOfType(
                      EachBatchException.class, () -> db.read(url + "&user=nobody_at_all"))
                  .kind())
          .isEqualTo(EachBatchException.Kind.PERMISSION);
      spark()
          .range(4001, 4101)
          .toDF("n")
          .write()
          .format("eachbatch")
          .options(db.options(url))
          .mode("append")
          .save();
      assertThat(db.table(url, "batchRows=500").backfill("zero").set("v = 0").run().rows())
          .isEqualTo(4100);

      db.run("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u SELECT generate_series(1, 100)");
      EachBatch small = db.table(url, "dbtable=u", "batchRows=30");
      small.backfill("one").into("v").compute(rows -> rows.selectExpr("n", "1 AS v")).run();
      assertThat(small.archive("move", directory + "/archive").where("v = 1").run().rows())
          .isEqualTo(100);
      db.run("DROP TABLE u");

      for (String expected : List.of("t WRITTEN 4100 4100", "t UNCHANGED 4100 0")) {
        assertThat(
                Exports.summary(
                    Exports.bare(db, url, "batchRows=100")
                        .include("t")
                        .export(directory + "/copy")))
            .containsExactly(expected);
      }

      String settings =
          "SELECT concat_ws(' ', current_setting('statement_timeout'), current_setting('enable_seqscan'), current_setting('search_path'), nullif(current_setting('app.tenant', true), ''))";
      try (Connection other = DriverManager.getConnection(pooler.url() + "&prepareThreshold=0")) {
        for (int turn = 0; turn < 6; turn++) {
          assertThat(Schema.column(other, settings)).containsExactly("0 on \"$user\", public");
        }
      }
    }
  }

  @Test
  void aQueryThatThePoolerGivesUpOnDoesNotRunOn(@TempDir Path directory) throws Exception {
    PgBouncer.assumeInstalled();
    try (Cluster server = new Cluster(directory.resolve("data"));
        PgBouncer pooler = new PgBouncer(server, directory, 3, "query_timeout = 1");
        Schema db = new Schema(server.url())) {
      db.numbers(10);
      db.run(
          """
          CREATE TABLE slow AS SELECT 1 AS n;
          CREATE FUNCTION nap() RETURNS boolean RETURN NOT EXISTS (SELECT FROM slow WHERE pg_sleep(25) IS NULL)""");
      String url = "url=" + Database.with(pooler.url(), "currentSchema=" + db.name());
      CompletableFuture<List<Long>> read =
          CompletableFuture.supplyAsync(
              () -> numbers(db.read(url, "where=CASE WHEN n = 1 THEN nap() ELSE true END")));
      await("the batch sleeps", () -> db.backends(Gate.WAITING) > 0);
      db.run("DELETE FROM slow");
      assertEachOnce(read.get(), 10);
      assertThat(db.backends(Gate.WAITING)).isZero();
    }
  }

  @Test
  void aPoolWithNoRoomForReadersIsNamed(@TempDir Path directory) throws Exception {
    PgBouncer.assumeInstalled();
    try (Cluster server = new Cluster(directory.resolve("data"));
        PgBouncer pooler = new PgBouncer(server, directory, 2);
        Schema db = new Schema(server.url())) {
      db.numbers(1000);
      String url = "url=" + Database.with(pooler.url(), "currentSchema=" + db.name());
      try (Snapshot first = EachBatch.snapshot(spark(), db.options(url))) {
        assertThat(failure(() -> db.read(url, "batchRows=100", "snapshot=true").count()))
            .contains("The connection pool at", "has no room for a snapshot's readers");
        assertEachOnce(db.read(url, "batchRows=100", "snapshotId=" + first.id()), 1000);
      }
      await("no transaction is left", () -> db.backends("state <> 'idle'") == 0);
    }
  }
}
