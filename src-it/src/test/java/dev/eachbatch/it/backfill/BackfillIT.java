package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.DryRun;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

public class BackfillIT extends InSchema {
  private Backfill raise(String... options) {
    return db.table(options).backfill("raise").set("v = v + 1");
  }

  public static List<String> values(Schema db) {
    return db.column("SELECT v || ' x ' || count(*) FROM t GROUP BY v ORDER BY v");
  }

  @Test
  void runsOnceAndTellsTheLedger() {
    db.numbers(10_000);
    assertThat(raise().status().state()).isEqualTo(BackfillStatus.State.NOT_STARTED);
    String log =
        Logs.during(
            () -> {
              BackfillResult result = raise().where("n % 2 = 0").where("n > 100 -- late").run();
              assertThat(result.done()).isTrue();
              assertThat(result.rows()).isEqualTo(4950);
            });
    assertThat(log).contains("Backfill \"raise\": 100.0%, 4,950 rows changed", "rows a second");
    assertThat(
            db.table("where=n % 2 = 0")
                .backfill(" raise ")
                .where("n>100")
                .set("V=v + 1;")
                .run()
                .batches())
        .isZero();
    assertThat(values(db)).containsExactly("0 x 5050", "1 x 4950");
    assertThat(
            db.column(
                "SELECT concat_ws(' ', version, key, work, work_sql) FROM eachbatch_backfills"))
        .containsExactly("3 n set v = v + 1");
    assertThat(
            db.column(
                "SELECT concat_ws(' ', count(*), sum(planned_rows), sum(scanned_rows), bool_and(done)) FROM eachbatch_backfills_partitions"))
        .containsExactly("4 10000 10000 t");
    assertThat(failure(() -> db.table().backfill("raise").set("v = v + 2").run()))
        .contains("another definition", "v = v + 1", "v = v + 2", "restart()");
    assertThat(db.table().backfill("raise").set("v = v + 2").restart().run().rows())
        .isEqualTo(10_000);
  }

  @Test
  void opensALedgerOfVersionOne() throws IOException {
    db.numbers(10);
    db.run(
        Files.readString(Path.of("src/test/resources/ledger-1.sql")).replace(":schema", db.name()));
    assertThat(raise().status())
        .extracting(
            BackfillStatus::name,
            BackfillStatus::state,
            BackfillStatus::percent,
            BackfillStatus::rows,
            BackfillStatus::batches,
            BackfillStatus::waiting,
            BackfillStatus::error)
        .containsExactly(
            "raise",
            BackfillStatus.State.IN_PROGRESS,
            30.0,
            3L,
            1L,
            Optional.empty(),
            Optional.empty());
    assertThat(raise().run().rows()).isEqualTo(6);
    assertThat(db.column("SELECT n FROM t WHERE v = 0 ORDER BY n"))
        .containsExactly("1", "2", "3", "10");
    db.run("UPDATE eachbatch_backfills SET version = 4");
    assertThat(failure(() -> raise().run())).contains("format version 4", "Upgrade");
  }

  @Test
  void limitsHoldForTheWholeRunAndTheTopKeyStays() {
    db.numbers(1000);
    Backfill backfill = raise("batchRows=100");
    assertThat(backfill.maxBatches(3).run().rows()).isEqualTo(300);
    db.run("INSERT INTO t SELECT generate_series(1001, 1100)");
    assertThat(backfill.maxRunTime(Duration.ZERO).run().batches()).isEqualTo(1);
    assertThat(backfill.maxBatches(5).run().status().percent()).isEqualTo(90);
    assertThat(backfill.run().done()).isTrue();
    assertThat(values(db)).containsExactly("0 x 100", "1 x 1000");
  }

  @Test
  void aDryRunWritesNothing() {
    db.numbers(2500);
    long before = db.number("SELECT pg_current_xact_id()");
    DryRun dry = raise().where("v = 0").dryRun();
    assertThat(db.number("SELECT pg_current_xact_id()")).isEqualTo(before + 1);
    assertThat(dry.toString())
        .contains("UPDATE", "SET v = v + 1", "t_pkey", "About 2,500 rows to scan, in 3 batches");
  }

  @Test
  void archivesDeletesAndCallsBack() {
    db.numbers(1000);
    db.run("CREATE TABLE archive (LIKE t)");
    EachBatch table = db.table("batchRows=70", "ledgerTable=\"My ledger\"");
    assertThat(
            table
                .backfill("archive")
                .where("n <= 300")
                .statement(
                    "with gone AS (DELETE FROM t USING batch WHERE t.n = batch.n RETURNING t.*) INSERT INTO archive SELECT * FROM gone")
                .run()
                .rows())
        .isEqualTo(300);
    table
        .backfill("copy")
        .lockRows(false)
        .where("n <= 400 AND '{}'::jsonb ? 'a' IS NOT NULL")
        .statement("INSERT INTO archive SELECT * FROM batch")
        .run();
    table
        .backfill("code")
        .where("n > 400")
        .forEach(
            (connection, batch) -> {
              try (connection) {
                connection.rollback(connection.setSavepoint());
                Schema.column(connection, "INSERT INTO archive " + batch.sql());
              }
            })
        .run();
    assertEachOnce(db.read("dbtable=archive"), 1000);
    assertThat(table.backfill("purge").delete().where("n % 2 = 0").run().rows()).isEqualTo(350);
    assertThat(db.number("SELECT count(*) FROM \"My ledger\"")).isEqualTo(4);
    assertThat(
            failure(
                () ->
                    table.backfill("a").forEach((connection, batch) -> connection.commit()).run()))
        .contains("may not call commit()");
    assertThat(
            failure(
                () ->
                    table
                        .backfill("b")
                        .forEach((connection, batch) -> Schema.column(connection, "COMMIT"))
                        .run()))
        .contains("ended the batch's transaction");
    assertThat(failure(() -> table.backfill("c").forEach((connection, batch) -> db.run("SELECT"))))
        .contains("not serializable");
  }

  @Test
  void aBadRowIsNamedAndProgressKept() {
    db.numbers(1000);
    db.run("ALTER TABLE t ADD CHECK (n <> 777 OR v = 0)");
    assertThat(failure(() -> raise("numPartitions=1").run()))
        .contains("[777, 778) of key (n)", "violates check constraint");
    assertThat(raise().status().state()).isEqualTo(BackfillStatus.State.FAILED);
    assertThat(values(db)).containsExactly("0 x 224", "1 x 776");
    db.run("ALTER TABLE t DROP CONSTRAINT t_check");
    assertThat(raise().run().rows()).isEqualTo(224);
  }

  @Test
  void batchesGrowAndATimeoutShrinksThem() {
    db.numbers(31_000);
    assertThat(raise("numPartitions=1", "batchTime=1min", "statementTimeout=0").run().batches())
        .isEqualTo(5);
    Backfill slow =
        db.table("statementTimeout=200ms", "numPartitions=1")
            .backfill("slow")
            .indexWhere("n <= 40")
            .set("v = v + length(pg_sleep(0.01) || 'x')");
    assertThat(slow.run().batches()).isGreaterThan(2);
    assertThat(values(db)).containsExactly("1 x 30960", "2 x 40");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "batchRows=5 | v = 1, N = n + 1 | assign column \"n\"",
        "batchRows=5 | (v, \"n\") = (1, 2) | assign column \"n\"",
        "key=twice | w = CASE WHEN v = 1 THEN 2 END | assign column \"w\"",
        "batchRows=5 | WITH x AS (SELECT) UPDATE t SET n = -t.n FROM batch WHERE t.n = batch.n | assign column \"n\"",
        "batchRows=5 | WITH x AS (SELECT) UPDATE t SET v = 1 | does not refer to the relation batch",
        "strategy=pages | v = 1 | strategy=pages",
        "snapshot=true | v = 1 | use a snapshot",
        "key=v | v = 1 | assign column \"v\"",
        "batchRows=5 | v = = 1 | syntax error",
        "batchRows=5 | v = 1; DROP TABLE t | no semicolon",
        "batchRows=5 | v = o.v FROM t o | FROM, WHERE or RETURNING",
        "batchRows=5 | vv = 1 | column \"vv\"",
        "throttleQuery=SELECT 1 / v > 0 FROM t | v = 1 | throttleQuery cannot be read: division by zero",
        "throttleQuery=SELECT NULL::bool | v = 1 | must return one boolean",
        "throttleQuery=SELECT true WHERE false | v = 1 | returned no row"
      })
  void refusedBeforeAnythingChanges(String option, String sql, String expected) {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v int NOT NULL, w int NOT NULL, twice int NOT NULL UNIQUE GENERATED ALWAYS AS (w * 2) STORED)",
        "INSERT INTO t VALUES (1, 0, 1)",
        "CREATE INDEX ON t (v)");
    Backfill backfill = db.table(option).backfill("x");
    assertThat(
            failure(
                () -> (sql.startsWith("WITH") ? backfill.statement(sql) : backfill.set(sql)).run()))
        .contains(expected);
    assertThat(values(db)).containsExactly("0 x 1");
    assertThat(db.column("SELECT to_regclass('eachbatch_backfills')")).containsOnlyNulls();
  }

  @Test
  void saysWhatARoleLacks() {
    db.numbers(10);
    String role = db.role("marker");
    db.run("GRANT SELECT, UPDATE ON t TO PUBLIC");
    assertThat(failure(() -> raise(role, "maxReplicationLag=1s").run()))
        .contains("pg_read_all_stats");
    assertThat(failure(() -> raise(role).run())).contains("Cannot use the ledger", "ledgerTable");
  }

  @Test
  void pausesAndThrottlesFromElsewhere() {
    db.numbers(1000);
    db.run("CREATE TABLE busy AS SELECT true AS busy");
    Backfill remote = db.table().backfill("raise");
    CompletableFuture<BackfillResult> run =
        CompletableFuture.supplyAsync(
            () -> raise("throttleQuery=SELECT busy FROM busy", "batchRows=100").run());
    await(
        "it is throttled",
        () -> remote.status().waiting().equals(Optional.of("throttleQuery returns true")));
    assertThat(remote.pause().state()).isEqualTo(BackfillStatus.State.PAUSED);
    db.run("UPDATE busy SET busy = false");
    await("it is paused", () -> remote.status().waiting().equals(Optional.of("paused")));
    await(
        "its tasks have ended",
        () -> spark().sparkContext().statusTracker().getActiveJobIds().length == 0);
    assertThat(remote.status().running()).isTrue();
    assertThat(raise().run().done()).isFalse();
    assertThat(values(db)).containsExactly("0 x 1000");
    remote.resume();
    assertThat(run.join().rows()).isEqualTo(1000);
    assertThat(remote.status().waiting()).isEmpty();
    assertThat(remote.status().running()).isFalse();
  }

  @Test
  void aRestartStopsARunner() {
    db.numbers(100);
    CompletableFuture<String> run =
        CompletableFuture.supplyAsync(
            () -> failure(() -> raise("throttleQuery=SELECT true").run()));
    await("it waits", () -> raise().status().waiting().isPresent());
    raise().restart();
    assertThat(run.join()).contains("was restarted");
  }

  /**
   * A slow machine only lowers the rows counted in a second. A second can hold one batch and the
   * start of the next.
   */
  @ParameterizedTest
  @CsvSource({"maxRowsPerSecond=10, batchRows=", "batchPause=600ms, batchRows=10"})
  void theRateAndThePauseHoldBatchesBack(String brake, String size) {
    db.numbers(50);
    BackfillResult result =
        db.table(brake, size, "numPartitions=1")
            .backfill("stamp")
            .set("v = floor(extract(epoch FROM now()))::bigint % 86400")
            .run();
    assertThat(result.rows()).isEqualTo(50);
    assertThat(db.number("SELECT count(*) FROM t GROUP BY v ORDER BY 1 DESC"))
        .as("the most rows in one second")
        .isLessThanOrEqualTo(20);
  }

  @Test
  void aPauseEndsWithTheRunsTime() {
    db.numbers(100);
    Backfill resting = raise("batchPause=1h", "batchRows=10", "numPartitions=1");
    assertThat(resting.maxRunTime(Duration.ofSeconds(2)).run().batches()).isEqualTo(1);
  }

  @Test
  void anEmptyTableIsDone() {
    db.numbers(0);
    assertThat(raise().run().done()).isTrue();
  }

  @Test
  void aStatementThatChangesItsOwnBatchSeesAllOfIt() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, g / 2 AS parent, 0 AS v FROM generate_series(1, 5000) g",
        "ALTER TABLE t ADD PRIMARY KEY (n)",
        "CREATE INDEX ON t (parent)",
        "ANALYZE t");
    db.table("numPartitions=1")
        .backfill("children")
        .statement("UPDATE t c SET v = c.v + 1 FROM batch WHERE c.parent = batch.n")
        .run();
    assertThat(values(db)).containsExactly("0 x 1", "1 x 4999");
  }

  @Test
  void theUsersSettingsHoldForTheWork() {
    db.numbers(3);
    db.table("sessionInitStatement=SET DateStyle = 'ISO, DMY'")
        .backfill("month")
        .set("v = extract(month FROM concat('01/02/', 2020 + n)::date)")
        .run();
    assertThat(values(db)).containsExactly("2 x 3");
  }
}
