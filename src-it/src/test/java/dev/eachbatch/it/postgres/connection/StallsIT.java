package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.StallingProxy;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A network that goes silent holds up neither the job nor the server. */
class StallsIT extends InSchema {
  private static final String WORKING = "xact_start IS NOT NULL";

  @Test
  void aReadOfLargeRows() throws IOException {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, repeat('x', 3000000) AS pad FROM generate_series(1, 8) g; ALTER TABLE t ADD PRIMARY KEY (n)");
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      proxy.stallAfter(1_000_000);
      Dataset<Row> rows = db.read(proxy.option(), "statementTimeout=1s");
      assertEachOnce(rows.where("crc32(pad) <> n").select("n"), 8);
      assertThat(proxy.hasStalled()).isTrue();
      await("the stalled backend has let go", () -> db.backends(WORKING) == 0);
    }
  }

  @Test
  void anInsertEndsItsOwnEarlierBackendAndNoOther() throws Exception {
    db.run("CREATE TABLE t (n int PRIMARY KEY, pad text)");
    try (StallingProxy proxy = new StallingProxy(db.url());
        Connection other =
            DriverManager.getConnection(db.url() + "&ApplicationName=eachbatch other")) {
      Schema.column(other, "BEGIN; INSERT INTO t VALUES (0)");
      proxy.stallAfter(500_000);
      spark()
          .range(1, 1001, 1, 1)
          .selectExpr("int(id) AS n", "repeat('x', 20000) AS pad")
          .write()
          .format("eachbatch")
          .options(db.options(proxy.option(), "statementTimeout=1s"))
          .mode("append")
          .save();
      assertThat(proxy.hasStalled()).isTrue();
      assertThat(db.backends(WORKING)).isEqualTo(1);
      Schema.column(other, "COMMIT");
    }
    assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(1001);
  }

  @Test
  void aSnapshotClosesThoughItsConnectionIsSilent() throws IOException {
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      Snapshot snapshot = EachBatch.snapshot(spark(), db.options(proxy.option()));
      assertThat(db.backends(WORKING)).isEqualTo(1);
      proxy.stallAll();
      snapshot.close();
      await("the holder has let go", () -> db.backends(WORKING) == 0);
    }
  }

  @Test
  void aPooledConnectionThatHasGoneSilentIsPassedOver() throws IOException {
    db.numbers(10);
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      Dataset<Row> rows = db.read(proxy.option(), "statementTimeout=0");
      proxy.stallAll();
      assertEachOnce(rows, 10);
    }
  }

  @Test
  void aLoginThatGetsNoAnswerIsGivenUp() throws IOException {
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      db.numbers(10);
      Dataset<Row> rows = db.read(proxy.option() + "&loginTimeout=1");
      await("the pool is empty", () -> db.backends("true") == 0);
      proxy.stallAfter(0);
      assertEachOnce(rows, 10);
      assertThat(proxy.hasStalled()).isTrue();
    }
  }

  @Test
  void aSlowStatementIsAwaitedUnderADefaultRole() {
    String role = db.role("pw");
    db.run(
        "GRANT pg_read_all_data TO %1$s_reader; ALTER ROLE %1$s_reader SET role = pg_read_all_data"
            .formatted(db.name()));
    assertEachOnce(db.read(role, "query=SELECT 1 AS n FROM pg_sleep(11.5)"), 1);
  }

  @Test
  void aLongSocketTimeoutHoldsAfterALostConnection() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, repeat('x', 3000000) AS pad FROM generate_series(1, 13) g; ALTER TABLE t ADD PRIMARY KEY (n)");
    Dataset<Row> rows =
        db.read(
            "url=" + db.url() + "&socketTimeout=600",
            "numPartitions=1",
            "where=CASE WHEN n = 13 THEN pg_sleep(11) IS NOT NULL ELSE true END");
    assertEachOnce(rows.where("crc32(pad) <> n").select("n"), 13);
  }

  @Test
  void aSilentPooledConnectionIsPassedOverDespiteALongSocketTimeout() throws IOException {
    db.numbers(10);
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      Dataset<Row> rows = db.read(proxy.option() + "&socketTimeout=600");
      assertEachOnce(rows, 10);
      proxy.stallAll();
      assertEachOnce(rows, 10);
    }
  }

  @Test
  void aStatementWithNoTimeoutNoticesASilentRestart(@TempDir Path directory) throws Exception {
    try (Cluster server = new Cluster(directory);
        StallingProxy proxy = new StallingProxy(server.url())) {
      Schema before = new Schema(server.url());
      CompletableFuture<List<Long>> rows =
          CompletableFuture.supplyAsync(
              () -> numbers(db.read(proxy.option(), "query=SELECT 1 AS n FROM pg_sleep(2)")));
      await("it runs", () -> before.backends("wait_event = 'PgSleep'") > 0);
      proxy.stallAll();
      server.restart(unused -> {});
      assertEachOnce(rows.get(1, TimeUnit.MINUTES), 1);
    }
  }
}
