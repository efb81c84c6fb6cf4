package dev.eachbatch.it.write;

import static dev.eachbatch.it.copy.Exports.rows;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.Killer;
import dev.eachbatch.it.fixture.PgBouncer;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class AtomicIT extends InWrite {
  private static final String ATOMIC = "atomic=true";

  @Test
  void eachOperationIsAllOrNothing() {
    db.run("CREATE TABLE t (n serial PRIMARY KEY, v int CHECK (v < 100), note varchar(2))");
    save(
        "append",
        "SELECT cast(30 - id AS int) AS v FROM range(0, 30, 1, 3)",
        ATOMIC,
        "batchRows=4");
    assertThat(db.number("SELECT count(*) FROM t WHERE n + v = 31")).isEqualTo(30);
    save("append", "SELECT id AS n FROM range(3, 31)", ATOMIC, "operation=delete");
    save("append", "SELECT 1 AS n, 0 AS v", ATOMIC, "operation=update");
    save("append", "SELECT id AS n, 'u' AS note FROM range(2, 4)", ATOMIC, "operation=upsert");
    List<String> before = List.of("(1,0,)", "(2,29,u)", "(3,,u)");
    assertThat(rows("t")).isEqualTo(before);

    assertThat(
            failure(
                () ->
                    save(
                        "append",
                        "SELECT id AS n, id AS v FROM range(101)",
                        ATOMIC,
                        "operation=upsert",
                        "batchRows=10")))
        .contains("which is unchanged", "t_v_check");
    assertThat(
            failure(
                () ->
                    save(
                        "append",
                        "SELECT id AS n FROM range(1, 5)",
                        ATOMIC,
                        "operation=delete",
                        "onMissingRow=fail")))
        .contains("no row has the key 4");
    assertThat(
            failure(() -> save("overwrite", "SELECT id AS n, string(id) AS note FROM range(101)")))
        .contains("at the row with key 100", "in column note. Nothing was written.");
    assertThat(rows("t")).isEqualTo(before);
    assertThat(tables()).containsExactly("t");
  }

  @Test
  void stagesAnArrayOfADomain() {
    db.run("CREATE DOMAIN code AS varchar(2)", "CREATE TABLE t (one code, many code[])");
    save("overwrite", "SELECT 'a' AS one, array('b') AS many");
    assertThat(rows("t")).containsExactly("(a,{b})");
  }

  @Test
  void lostCommitsAndKilledConnectionsPublishEachRowOnce() throws Exception {
    db.run("CREATE TABLE t (n bigint)");
    try (CommitCutter proxy = new CommitCutter(db, "LOCK TABLE")) {
      IntStream.range(0, 3)
          .forEach(
              i ->
                  save(
                      "append",
                      "SELECT id + %d AS n FROM range(1, 11)".formatted(10 * i),
                      ATOMIC,
                      proxy.option()));
      assertThat(proxy.cuts()).isEqualTo(1);
    }
    try (Killer killer = new Killer(db, "^eachbatch.*(write|staging|publish)")) {
      save(
          "append",
          "SELECT id AS n FROM range(31, 1001)",
          ATOMIC,
          "batchRows=20",
          "batchPause=50ms");
      assertThat(killer.kills()).isPositive();
    }
    assertEachOnce(db.read(), 1000);
    assertThat(tables()).containsExactly("t");
  }

  @Test
  void aPublishThatWaitsBlocksNobodyAndKeepsItsStagingFromALaterWrite() throws Exception {
    db.numbers(1);
    String dead = "eachbatch_staging_" + "0".repeat(32);
    db.run("CREATE TABLE other (n int)");
    CompletableFuture<Void> overwrite;
    try (Connection application = db.connect()) {
      Schema.column(application, "BEGIN; UPDATE t SET v = 1");
      overwrite =
          CompletableFuture.runAsync(() -> save("overwrite", "SELECT 2 AS n", "lockTimeout=50ms"));
      Schema.await("the publish waits", () -> db.backends("wait_event_type = 'Lock'") > 0);
      db.run(
          "SET lock_timeout = '1s'",
          "INSERT INTO t VALUES (3)",
          "CREATE TABLE " + dead + " (c0 int)");
      assertThat(Exports.of(db).dryRun("target/never-written").tables()).hasSize(2);
      save("append", "SELECT 1 AS n", "dbtable=other");
      assertThat(tables()).hasSize(3).doesNotContain(dead);
    }
    overwrite.get();
    assertThat(rows("t")).containsExactly("(2,0)");
  }

  /** The test empties the staging table, as a crash empties an unlogged table. */
  @Test
  void rowsThatVanishFromTheStagingTableFailTheWrite() throws Exception {
    db.numbers(1);
    CompletableFuture<Void> overwrite;
    try (Connection application = db.connect()) {
      Schema.column(application, "BEGIN; LOCK t IN ROW EXCLUSIVE MODE");
      overwrite =
          CompletableFuture.runAsync(() -> save("overwrite", "SELECT 2 AS n", "lockTimeout=50ms"));
      Schema.await("the publish waits", () -> db.backends("wait_event_type = 'Lock'") > 0);
      db.run("TRUNCATE " + tables().get(0));
    }
    assertThat(failure(overwrite::get)).contains("has emptied the staging table");
    assertThat(rows("t")).containsExactly("(1,0)");
  }

  @Test
  void aStreamThatRepeatsAMicroBatchWritesItOnce(@TempDir Path checkpoint) throws Exception {
    db.numbers(30);
    db.run("CREATE TABLE copy (n int, v int)");
    for (int run = 0; run < 2; run++) {
      spark()
          .readStream()
          .format("eachbatch")
          .options(db.options("maxRowsPerTrigger=20"))
          .load()
          .writeStream()
          .format("eachbatch")
          .options(db.options("dbtable=copy"))
          .trigger(Trigger.AvailableNow())
          .option("checkpointLocation", checkpoint.toString())
          .start()
          .awaitTermination();
      // Deleting the commit file makes it look as if Spark had died at the end of the second micro-
      // batch.
      try (Stream<Path> files = Files.list(checkpoint.resolve("commits"))) {
        files
            .filter(file -> file.getFileName().toString().matches("\\.?1\\b.*"))
            .forEach(file -> assertThat(file.toFile().delete()).isTrue());
      }
    }
    assertEachOnce(db.read("dbtable=copy"), 30);
    assertThat(db.column("SELECT to_jsonb(c) - 'query_id' FROM eachbatch_commits c"))
        .containsExactly(
            "{\"epoch\": 1, \"version\": 1, \"table_name\": \"" + db.name() + ".copy\"}");
  }

  @Test
  void aContinuousTriggerIsRefused(@TempDir Path checkpoint) {
    db.run("CREATE TABLE t (timestamp timestamptz, value bigint)");
    assertThat(
            failure(
                () ->
                    spark()
                        .readStream()
                        .format("rate")
                        .load()
                        .writeStream()
                        .format("eachbatch")
                        .options(db.options(ATOMIC))
                        .trigger(Trigger.Continuous(100))
                        .option("checkpointLocation", checkpoint.toString())
                        .start()
                        .awaitTermination()))
        .contains("continuous trigger");
  }

  @Test
  void worksThroughAPooler(@TempDir Path directory) throws Exception {
    PgBouncer.assumeInstalled();
    try (Cluster server = new Cluster(directory.resolve("data"));
        PgBouncer pooler = new PgBouncer(server, directory, 3);
        Schema own = new Schema(server.url())) {
      for (int rows : List.of(5, 50)) {
        save(
            "overwrite",
            "SELECT id AS n FROM range(1, 1 + %d)".formatted(rows),
            "url=" + pooler.url(),
            "dbtable=" + own.name() + ".t",
            "batchRows=5");
      }
      assertEachOnce(own.read(), 50);
    }
  }
}
