package dev.eachbatch.it.snapshot;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.linesAround;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests reads from servers that replay another's transactions: standbys and subscribers. */
class ReplicasIT {
  private static Cluster primary;
  private static Cluster standby;

  private Schema db;
  private String onStandby;

  @BeforeAll
  static void start(@TempDir Path directory) throws Exception {
    primary = Cluster.logical(directory.resolve("primary"));
    standby = primary.standby(directory.resolve("standby"));
  }

  @AfterAll
  static void stop() throws IOException {
    standby.close();
    primary.close();
  }

  @BeforeEach
  void fill() throws SQLException {
    db = new Schema(primary.url());
    onStandby = Database.with(standby.url(), "currentSchema=" + db.name());
    db.numbers(2000);
    db.run("CREATE TABLE heap AS TABLE t");
    primary.awaitReplay(standby);
  }

  @AfterEach
  void drop() throws SQLException {
    db.close();
  }

  @Test
  void whileATransactionHasASavepointOneTableIsReadAndMoreAreRefused() throws Exception {
    try (Connection open = db.connect();
        Connection replica = DriverManager.getConnection(onStandby)) {
      Schema.column(open, "BEGIN; SAVEPOINT s; UPDATE heap SET v = 50 WHERE n = 2000");
      db.run("INSERT INTO t VALUES (0); DELETE FROM t WHERE n = 0");
      primary.awaitReplay(standby);

      String url = "url=" + onStandby;
      assertThat(failure(() -> EachBatch.snapshot(spark(), db.options(url))))
          .contains("is a standby", "transaction that writes is open on its primary");
      Dataset<Row> exact = db.read(url, "snapshot=true", "batchRows=300");
      assertThat(failure(() -> exact.union(exact.where("n > 5")).collectAsList()))
          .contains("is a standby", "one table");
      assertThat(db.table(url, "snapshot=true", "batchRows=300").count().run().count())
          .isEqualTo(2000);

      List<String> rows =
          linesAround(
              db.read(url, "dbtable=heap", "batchRows=300").select("v"),
              () -> {
                Schema.column(open, "UPDATE heap SET v = -50 WHERE n = 1999; COMMIT");
                assertThatCode(() -> primary.awaitReplay(standby)).doesNotThrowAnyException();
              });
      assertThat(rows).hasSize(2000).containsOnly("0");
      assertThat(Schema.column(replica, "SELECT v FROM heap WHERE v <> 0"))
          .containsExactlyInAnyOrder("50", "-50");
    }
  }

  @Test
  void anUnsafeSnapshotOfTheUsersOwnTouchesNoTable() throws Exception {
    try (Connection open = db.connect();
        Connection holder = DriverManager.getConnection(onStandby);
        Connection replica = DriverManager.getConnection(onStandby)) {
      Schema.column(open, "BEGIN; SAVEPOINT s; UPDATE t SET v = 50 WHERE n = 1");
      db.run("UPDATE heap SET v = 1 WHERE n = 1");
      primary.awaitReplay(standby);
      Schema.column(holder, "BEGIN ISOLATION LEVEL REPEATABLE READ");
      String[] options = {
        "url=" + onStandby,
        "snapshotId=" + Schema.column(holder, "SELECT pg_export_snapshot()").get(0)
      };

      assertThat(failure(() -> db.read(options).collectAsList())).contains("standby", "not safe");
      assertThat(failure(() -> db.table(options).count().run())).contains("not safe");
      assertThat(failure(() -> db.table(options).batches().iterator().next())).contains("not safe");
      Schema.column(open, "COMMIT");
      primary.awaitReplay(standby);
      assertThat(Schema.column(replica, "SELECT sum(v) FROM t")).containsExactly("50");
    }
  }

  @Test
  void withNoOpenTransactionASnapshotServesSeveralTables() throws Exception {
    try (Snapshot snapshot = EachBatch.snapshot(spark(), db.options("url=" + onStandby))) {
      db.run("DELETE FROM t; DELETE FROM heap");
      primary.awaitReplay(standby);
      for (String table : List.of("t", "heap")) {
        assertEachOnce(
            db.read("url=" + onStandby, "snapshotId=" + snapshot.id(), "dbtable=" + table), 2000);
      }
    }
  }

  @Test
  void aStreamThatIsBalancedOverBothLosesNoRow(@TempDir Path directory) throws Exception {
    String url =
        "url=jdbc:postgresql://localhost:%d,localhost:%d/postgres?user=postgres&loadBalanceHosts=true&currentSchema=%s"
            .formatted(primary.port(), standby.port(), db.name());
    try (Connection replica = DriverManager.getConnection(onStandby)) {
      Schema.column(replica, "SELECT pg_wal_replay_pause()");
      try {
        for (int rows = 2500; rows <= 4000; rows += 500) {
          db.run("INSERT INTO t SELECT generate_series(%d, %d)".formatted(rows - 499, rows));
          Throwable refusal;
          do {
            refusal =
                catchThrowable(
                    () -> StreamIT.export(db, directory, url, "batchRows=100", "numPartitions=4"));
          } while (refusal != null && refusal.toString().contains("a standby without settleTime"));
          assertThat(refusal).isNull();
        }
      } finally {
        Schema.column(replica, "SELECT pg_wal_replay_resume()");
      }
    }
    assertEachOnce(StreamIT.export(db, directory), 4000);
  }

  @Test
  void aSubscriberIsRefusedAsAStandbyIs(@TempDir Path directory) throws Exception {
    db.run("CREATE PUBLICATION rows FOR TABLE t", "CREATE DATABASE subscriber");
    String url = primary.url().replace("/postgres?", "/subscriber?");
    try (Connection subscriber = DriverManager.getConnection(url)) {
      String table = db.name() + ".t";
      Schema.column(
          subscriber,
          "CREATE SCHEMA %s; CREATE TABLE %s (n int PRIMARY KEY, v int); INSERT INTO %2$s VALUES (1)"
              .formatted(db.name(), table));
      Schema.column(
          subscriber,
          "CREATE SUBSCRIPTION rows CONNECTION 'host=localhost port=%d user=postgres dbname=postgres' PUBLICATION rows WITH (create_slot = false, enabled = false)"
              .formatted(primary.port()));
      assertThat(failure(() -> StreamIT.export(db, directory, "url=" + url, "dbtable=" + table)))
          .contains("a logical subscriber without settleTime");
      assertEachOnce(
          StreamIT.export(db, directory, "url=" + url, "dbtable=" + table, "settleTime=10ms"), 1);
    }
  }
}
