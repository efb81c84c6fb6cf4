package dev.eachbatch.it.throttle;

import static dev.eachbatch.it.backfill.BackfillIT.values;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.PGConnection;
import org.postgresql.replication.LogSequenceNumber;
import org.postgresql.replication.PGReplicationStream;

/** Tests that each health signal holds a job back, on a server of this test's own. */
class HealthIT {
  @TempDir static Path directory;
  private static Cluster server;
  private Schema db;

  @BeforeAll
  static void start() throws Exception {
    server = new Cluster(directory.resolve("data"));
    server.restart(
        data ->
            Files.writeString(
                data.resolve("postgresql.auto.conf"),
                "wal_level = logical\narchive_mode = on\narchive_command = ''\nautovacuum = off\n"));
  }

  @AfterAll
  static void stop() throws IOException {
    server.close();
  }

  @BeforeEach
  void createSchema() {
    db = new Schema(server.url());
    db.numbers(100);
  }

  @AfterEach
  void dropSchema() throws SQLException {
    db.close();
  }

  private Backfill raise(String... options) {
    return db.table(options).backfill("raise").set("v = v + 1");
  }

  private void assertHeldUntil(String option, String reason, Runnable cure) {
    CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(raise(option)::run);
    Backfill remote = raise();
    await(
        "it has waited",
        () -> remote.status().waitingFor().filter(time -> time.toMillis() > 600).isPresent());
    assertThat(remote.status().waiting().orElseThrow()).matches(reason);
    assertThat(remote.status().rows()).isZero();
    cure.run();
    assertThat(run.join().rows()).isEqualTo(100);
  }

  @Test
  void anArchiveThatHasNeverWorked() {
    db.run("SELECT pg_switch_wal()", "UPDATE t SET v = 0", "SELECT pg_switch_wal()");
    assertHeldUntil(
        "maxArchiveBacklog=1",
        "\\d+ WAL segments .*\\(maxArchiveBacklog\\)",
        () -> db.run("ALTER SYSTEM SET archive_command = 'true'", "SELECT pg_reload_conf()"));
  }

  @Test
  void busyClients() throws Exception {
    try (Gate gate = new Gate(db);
        Connection one = db.connect();
        Connection two = db.connect()) {
      List<Thread> clients =
          Stream.of(one, two)
              .map(client -> new Thread(() -> Schema.column(client, "SELECT gate()")))
              .toList();
      clients.forEach(Thread::start);
      await(
          "both are busy",
          () -> db.number("SELECT count(*) FROM pg_stat_activity WHERE " + Gate.WAITING) == 2);
      assertHeldUntil("maxActiveBackends=1", "\\d clients .*\\(maxActiveBackends\\)", gate::open);
      for (Thread client : clients) {
        client.join();
      }
    }
  }

  @Test
  void aVacuumOfAPartitionHoldsBackfillsWritesAndExports(@TempDir Path copy) throws Exception {
    db.run(
        "ALTER TABLE t RENAME TO leaf",
        "CREATE TABLE t (LIKE leaf INCLUDING ALL) PARTITION BY RANGE (n)",
        "ALTER TABLE t ATTACH PARTITION leaf DEFAULT",
        "CREATE TABLE other (n int)",
        "INSERT INTO t SELECT generate_series(101, 100000)",
        "DELETE FROM t WHERE n > 100");
    try (Connection vacuum = db.connect()) {
      Schema.column(vacuum, "SET vacuum_cost_delay = 100; SET vacuum_cost_limit = 1");
      CompletableFuture<?> slow =
          CompletableFuture.supplyAsync(
              () -> catchThrowable(() -> Schema.column(vacuum, "VACUUM leaf")),
              task -> new Thread(task).start());
      await("it vacuums", () -> db.number("SELECT count(*) FROM pg_stat_progress_vacuum") > 0);
      Function<String, Runnable> write =
          table ->
              () ->
                  spark()
                      .sql("SELECT 0 AS n")
                      .write()
                      .format("eachbatch")
                      .options(db.options("dbtable=" + table, "gentle=true"))
                      .mode("append")
                      .save();
      write.apply("other").run();
      for (Runnable job :
          List.<Runnable>of(
              write.apply("t"),
              () ->
                  EachBatch.database(spark(), Map.of("url", db.url(), "yieldToAutovacuum", true))
                      .include("t")
                      .export(copy.toString()))) {
        Thread thread = new Thread(new FutureTask<>(job, null));
        Logs.await(
            thread::start, db.name() + ".t is being vacuumed (yieldToAutovacuum). It has waited");
        spark().sparkContext().cancelAllJobs();
        thread.join();
      }
      assertHeldUntil(
          "yieldToAutovacuum=true",
          ".*t is being vacuumed \\(yieldToAutovacuum\\)",
          () -> db.run("SELECT pg_cancel_backend(pid) FROM pg_stat_progress_vacuum"));
      slow.get();
    }
  }

  @Test
  void walBeyondTheRate() {
    Backfill remote = raise();
    Backfill slow =
        db.table("maxWalRate= 1 kB/s", "batchRows=50", "numPartitions=1")
            .backfill("raise")
            .set("v = v + 1");
    CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(slow::run);
    await("it waits", () -> remote.status().waiting().orElse("").endsWith("(maxWalRate)"));
    assertThat(remote.status().rows()).isLessThan(100);
    remote.tune(Map.of("maxWalRate", "1GB"));
    assertThat(run.join().rows()).isEqualTo(100);
  }

  /** Each micro-batch is planned anew, and has new tasks. */
  @Test
  void aStreamKeepsToTheWalRateAndIsWarnedOnce(@TempDir Path folder) throws Exception {
    String role = db.role("marker");
    db.run(
        "GRANT SELECT, INSERT ON t TO PUBLIC",
        "ALTER TABLE t ALTER v SET DEFAULT sign(pg_logical_emit_message(true, '', repeat('x', 3000000)) - '0/0')");
    Path input = Files.createDirectory(folder.resolve("input"));
    StreamingQuery stream =
        spark()
            .readStream()
            .schema("n int")
            .csv(input.toString())
            .writeStream()
            .format("eachbatch")
            .options(db.options(role, "gentle=true", "maxWalRate=1MB", "atomic=false"))
            .option("checkpointLocation", folder.resolve("checkpoint").toString())
            .start();
    try {
      Path first = Files.writeString(folder.resolve("first"), "101");
      Path second = Files.writeString(folder.resolve("second"), "102");
      Function<Path, String> written =
          file ->
              Logs.during(
                  () -> {
                    assertThat(file.toFile().renameTo(input.resolve(file.getFileName()).toFile()))
                        .isTrue();
                    stream.processAllAvailable();
                  });
      assertThat(written.apply(first)).contains("gentle goes on");

      assertThat(written.apply(second))
          .contains("(maxWalRate). It has waited")
          .doesNotContain("gentle goes on");
    } finally {
      stream.stop();
    }
  }

  /**
   * The application writes many times the rate. Where the server does not count a backend's WAL,
   * that is estimated.
   */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theApplicationsWalHoldsNoJob(boolean countedByBackend) throws Exception {
    String role = db.role("marker");
    db.run("GRANT ALL ON t TO PUBLIC", "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
    if (db.number("SHOW server_version_num") >= 18_00_00) {
      db.run(
          (countedByBackend ? "GRANT %s TO PUBLIC" : "REVOKE %s FROM PUBLIC")
              .formatted("EXECUTE ON FUNCTION pg_stat_get_backend_wal"));
    }
    try (Background unused =
        new Background(
            db,
            (connection, random) ->
                Schema.column(
                    connection,
                    "SELECT pg_logical_emit_message(false, '', repeat('x', 100000)), pg_sleep(0.005)"))) {
      assertThat(
              raise(role, "gentle=true", "maxWalRate=1MB", "batchRows=20")
                  .maxRunTime(Duration.ofSeconds(20))
                  .run()
                  .done())
          .isTrue();
      Backfill heavy =
          db.table(role, "maxWalRate=10kB", "batchRows=10", "numPartitions=1")
              .backfill("heavy")
              .set("v = sign(pg_logical_emit_message(true, '', repeat('x', 1000000)) - '0/0')");
      assertThat(heavy.maxRunTime(Duration.ofSeconds(1)).run().rows())
          .as("its own WAL does")
          .isLessThanOrEqualTo(10);
    }
  }

  @Test
  void aLedgerThatWouldStopASubscriberIsRefused() throws Exception {
    db.run("CREATE PUBLICATION everything FOR ALL TABLES");
    try (Connection subscriber = db.connect();
        Schema other = new Schema(server.url())) {
      Schema.column(
          subscriber, "SELECT pg_create_logical_replication_slot('subscriber', 'pgoutput', true)");
      assertThat(raise().dryRun().advice().toString()).contains("publication everything");
      String error = failure(raise()::run);
      assertThat(db.column("SELECT to_regclass('eachbatch_backfills')")).containsOnlyNulls();
      db.run(error.substring(error.indexOf("CREATE TABLE")));
      assertThat(raise("maxFailedRows=1").run().done()).isTrue();
      db.run("DROP TABLE eachbatch_backfills_failures");
      assertThat(failure(raise("maxFailedRows=1").restart()::run))
          .contains("on each subscriber, and then here: CREATE TABLE");
      if (db.number("SHOW server_version_num") >= 15_00_00) {
        db.run(
            "DROP PUBLICATION everything",
            "CREATE PUBLICATION everything FOR TABLES IN SCHEMA " + other.name());
        assertThat(failure(raise("ledgerTable=" + other.name() + ".jobs")::run))
            .contains("a schema that is not published");
        assertThat(raise("ledgerTable=jobs").run().done()).isTrue();
      }
    } finally {
      db.run("DROP PUBLICATION everything");
    }
  }

  /** The consumer reads nothing, and so falls behind. */
  @Test
  void aLogicalConsumerIsNoReplica() throws Exception {
    try (Connection consumer =
        DriverManager.getConnection(
            server.url()
                + "&replication=database&preferQueryMode=simple&assumeMinServerVersion=10")) {
      Schema.column(consumer, "CREATE_REPLICATION_SLOT slow TEMPORARY LOGICAL pgoutput");
      var stream =
          consumer
              .unwrap(PGConnection.class)
              .getReplicationAPI()
              .replicationStream()
              .logical()
              .withSlotName("slow")
              .withSlotOption("proto_version", 1)
              .withSlotOption("publication_names", "all_of_it");
      db.run("CREATE PUBLICATION all_of_it");
      PGReplicationStream started = stream.start();
      started.setAppliedLSN(LogSequenceNumber.valueOf(1));
      started.forceUpdateStatus();
      await("it shows", () -> db.number("SELECT count(replay_lsn) FROM pg_stat_replication") == 1);
      assertThat(
              raise("maxReplicationLag=1ms", "batchRows=10")
                  .maxRunTime(Duration.ofSeconds(20))
                  .run()
                  .done())
          .isTrue();
      assertThat(db.number("SELECT count(replay_lsn) FROM pg_stat_replication")).isEqualTo(1);
    }
  }

  @Test
  void gentleWarnsOnceOfWhatANamedSignalFailsOn() {
    String role = db.role("marker");
    db.run(
        "GRANT SELECT, UPDATE ON t TO PUBLIC",
        "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
    List<String> signals =
        List.of(
            "maxReplicationLag=1s",
            "maxArchiveBacklog=1",
            "maxActiveBackends=1",
            "yieldToAutovacuum=true");
    signals.forEach(
        signal ->
            assertThat(failure(raise(role, "gentle=true", signal)::run))
                .contains(signal.replaceAll("=.*", "") + " cannot be read", "pg_monitor"));
    assertThat(
            Logs.during(raise(role, "gentle=true", "batchRows=10")::run)
                .lines()
                .filter(line -> line.contains("cannot be read")))
        .singleElement()
        .asString()
        .contains(signals.stream().map(signal -> signal.replaceAll("=.*", "")).toList())
        .doesNotContain("maxWalRate");
    assertThat(values(db)).containsExactly("1 x 100");
  }
}
