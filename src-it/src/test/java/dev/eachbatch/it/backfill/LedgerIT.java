package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillFailure;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests ledgers that are old, or damaged, or about a table that is no longer there. */
class LedgerIT extends InSchema {
  private static final String SWAP =
      "CREATE TABLE fresh (LIKE t INCLUDING ALL); INSERT INTO fresh SELECT n FROM t; ALTER TABLE t RENAME TO old; ALTER TABLE fresh RENAME TO t";

  private Backfill raise(String... options) {
    return db.table(options).backfill("raise").set("v = v + 1");
  }

  private Backfill stamp() {
    return db.table("dbtable=days")
        .backfill("stamp")
        .set("v = concat(v, current_setting('TimeZone'))");
  }

  private void sample(Object version) throws IOException {
    db.numbers(10);
    db.run(
        Files.readString(Path.of("src/test/resources/ledger-" + version + ".sql"))
            .replace(":schema", db.name()));
  }

  private long raised() {
    return db.number("SELECT sum(v) FROM t");
  }

  private void assertFailed(Backfill backfill, String expected) {
    BackfillStatus status = backfill.status();
    assertThat(status.state()).isEqualTo(BackfillStatus.State.FAILED);
    assertThat(status.percent()).isLessThan(100);
    assertThat(status.error().orElseThrow()).contains(expected);
  }

  private void assertRefusedUntilRestarted(Backfill backfill, String expected) {
    assertThat(failure(backfill::dryRun)).contains(expected);
    assertThat(failure(backfill::run)).contains("\"raise\"", expected, "restart()");
    assertFailed(backfill, expected);
    assertThat(raised()).isZero();
    assertThat(backfill.restart().run().rows()).isEqualTo(10);
  }

  /** In each statement, $ stands for the ledger's table of partitions. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "2 | DELETE FROM $ | has 0 partitions, and began with 2",
        "2 | DELETE FROM $ WHERE partition = 1 | has 1 partitions, and began with 2",
        "1 | DELETE FROM $ | has no partition",
        "1 | DELETE FROM $ WHERE partition = 0 | partition 0 is missing",
        "1 | DELETE FROM $ WHERE partition = 1 | partition 1 is missing",
        "1 | INSERT INTO $ VALUES ('raise', 2, '{9}', '{9}', '{10}', true, false, 1) | partition 2 does not start where",
        "1 | UPDATE $ SET end_key = '{8}' WHERE partition = 0 | partition 1 does not start where",
        "1 | UPDATE $ SET start_key = '{2}' WHERE partition = 0 | partition 0 does not start where",
        "1 | UPDATE $ SET done = true | is marked done",
        "1 | UPDATE $ SET next_key = '{4,4}' WHERE partition = 0 | has 2 values in next_key",
        "1 | UPDATE $ SET next_key = '{}' WHERE partition = 0 | has 0 values in next_key",
        "1 | UPDATE $ SET next_key = '{{4}}' WHERE partition = 0 | has 0 values in next_key",
        "1 | UPDATE $ SET next_key = NULL WHERE partition = 0 | has 0 values in next_key",
        "1 | UPDATE $ SET end_key = NULL WHERE partition = 1 | has 0 values in end_key",
        "1 | UPDATE $ SET next_key = '{NULL}' WHERE partition = 0 | out of order",
        "1 | UPDATE $ SET next_key = '{5}' WHERE partition = 1 | out of order",
        "1 | UPDATE $ SET next_key = '{10}' WHERE partition = 1 | out of order",
        "1 | UPDATE $ SET next_key = '{x}' WHERE partition = 1 | invalid input syntax"
      })
  void damageIsNamed(int version, String damage, String expected) throws IOException {
    sample(version);
    db.run(damage.replace("$", "eachbatch_backfills_partitions"));
    assertRefusedUntilRestarted(raise(), expected);
  }

  @Test
  void aKeyOfTwoColumnsNeedsBothAndKeepsItsOwnOrder() {
    db.run(
        "CREATE TABLE t (s text COLLATE \"und-x-icu\", n int, v int DEFAULT 0, PRIMARY KEY (s, n))",
        "INSERT INTO t SELECT (ARRAY['a', 'B'])[1 + g % 2], g FROM generate_series(1, 10) g");
    Backfill backfill = raise("batchRows=2");
    assertThat(backfill.maxBatches(1).run().rows() + backfill.maxBatches(1).run().rows())
        .isEqualTo(4);
    db.run(
        "UPDATE t SET v = 0",
        "UPDATE eachbatch_backfills_partitions SET start_key = start_key[:1], next_key = next_key[:1], end_key = end_key[:1]");
    assertRefusedUntilRestarted(backfill, "has 1 values in");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anotherTableOfTheSameNameIsRefused(boolean dropped) {
    db.numbers(10);
    Backfill backfill = raise("batchRows=2");
    backfill.maxBatches(dropped ? 100 : 1).run();
    db.run(SWAP + (dropped ? "; DROP TABLE old" : ""));
    assertRefusedUntilRestarted(backfill, "is not the table that it began on");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        SWAP + " | is not the table that it began on",
        "UPDATE t SET v = 0; UPDATE eachbatch_backfills_partitions SET next_key = '{3,3}' | has 2 values in next_key"
      })
  void aChangeBetweenTwoBatchesStopsTheRun(String change, String expected) {
    db.numbers(10);
    Backfill backfill =
        raise("batchRows=2", "numPartitions=1", "throttleQuery=SELECT busy FROM busy");
    db.run("CREATE VIEW busy AS SELECT sum(v) = 2 AS busy FROM t");
    CompletableFuture<String> run = CompletableFuture.supplyAsync(() -> failure(backfill::run));
    await("it waits after a batch", () -> backfill.status().waiting().isPresent());
    db.run(change + "; CREATE OR REPLACE VIEW busy AS SELECT false AS busy");
    assertThat(run.join()).contains(expected);
    assertThat(raised()).isZero();
  }

  /** The batch has read the ledger while the old table still had the name. */
  @Test
  void aSwapThatABatchWaitsForStopsTheRun() throws SQLException {
    db.numbers(10);
    db.run("CREATE TABLE busy AS SELECT true AS busy");
    Backfill backfill =
        raise("numPartitions=1", "lockTimeout=30s", "throttleQuery=SELECT busy FROM busy");
    CompletableFuture<String> run = CompletableFuture.supplyAsync(() -> failure(backfill::run));
    await("it is throttled", () -> backfill.status().waiting().isPresent());
    try (Connection other = db.connect();
        Statement swap = other.createStatement()) {
      swap.execute("BEGIN; " + SWAP);
      db.run("UPDATE busy SET busy = false");
      await("it waits for the table", () -> db.backends("wait_event_type = 'Lock'") > 0);
      swap.execute("COMMIT");
    }
    String error = run.join();
    assertThat(error).contains("stopped", "is not the table that it began on");
    assertThat(raised()).isZero();
    db.run(error.substring(error.indexOf("UPDATE ")));
    assertThat(raise().run().rows()).isEqualTo(10);
  }

  @Test
  void versionTwoResumesAfterARewriteAndOnARestoredTable() throws IOException {
    sample(2);
    db.run("VACUUM FULL t", "ALTER TABLE t ALTER v TYPE bigint");
    assertThat(raise().maxBatches(1).run().rows()).isEqualTo(2);
    db.run(SWAP);
    String error = failure(() -> raise().run());
    db.run(error.substring(error.indexOf("UPDATE ")));
    assertThat(raise().run().rows()).isEqualTo(4);
  }

  @Test
  void versionTwoKeepsItsFailuresItsTuningAndItsPass() throws IOException {
    db.numbers(10);
    db.run(
        "CREATE TABLE log AS SELECT generate_series(1, 10) AS n",
        Files.readString(Path.of("src/test/resources/ledger-2-whole.sql"))
            .replace(":schema", db.name()));
    assertThat(raise().failures())
        .containsExactly(
            new BackfillFailure(
                List.of("2"), "division by zero", "22012", Instant.parse("2026-01-01T00:00:00Z")));
    assertThat(raise().run().batches()).isEqualTo(3);
    assertThat(raise().retryFailures().status().rows()).isEqualTo(9);
    // The rows of log are all behind the delete's position, where the last check finds them.
    assertThat(db.table("dbtable=log").backfill("purge").delete().run().rows()).isEqualTo(10);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void everyVersionNoticesAReload(int version) throws IOException {
    sample(version);
    db.run("TRUNCATE t; INSERT INTO t SELECT generate_series(1, 10)");
    assertRefusedUntilRestarted(raise(), "was truncated and loaded again");
  }

  @Test
  void versionThreeResumesAfterARewrite() throws IOException {
    sample(3);
    db.run("VACUUM FULL t");
    assertThat(raise().run().rows()).isEqualTo(6);
  }

  @Test
  void versionTwoGoesOnInItsZoneAndThroughItsPages() throws IOException {
    sample("2-zone");
    assertThat(stamp().run().done()).isTrue();
    assertThat(db.column("SELECT DISTINCT v FROM days")).containsExactly("Europe/Berlin");
    assertThat(db.table("dbtable=log").backfill("purge").delete().where("n % 2 = 0").run().status())
        .extracting(BackfillStatus::done, BackfillStatus::rows)
        .containsExactly(true, 500L);
  }

  @Test
  void versionThreeGoesOnWithItsChecklist() throws IOException {
    sample(3);
    db.run("UPDATE days SET day = 9 WHERE n IN (2, 5)");
    assertThat(stamp().run().rows()).isEqualTo(7);
    assertThat(db.column("SELECT DISTINCT v FROM days")).containsExactly("UTC");
  }

  @Test
  void twoRunnersUpgradeVersionOneAtOnce() throws IOException {
    sample(1);
    List.of(raise(), raise()).parallelStream()
        .map(Backfill::run)
        .forEach(result -> assertThat(result.done()).isTrue());
    assertThat(raised()).isEqualTo(6);
    assertThat(
            db.column(
                "SELECT concat_ws(' ', version, table_id, partitions) FROM eachbatch_backfills"))
        .containsExactly("3 t 2");
  }

  @Test
  void aRoleThatMayNotAlterAnOldLedgerIsToldWhatItsOwnerMustRun() throws IOException {
    sample(1);
    String role = db.role("marker");
    db.run(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA " + db.name() + " TO PUBLIC");
    assertThat(raise(role).status().rows()).isEqualTo(3);
    assertThat(raise(role).dryRun().estimatedRows()).isEqualTo(7);
    assertThat(failure(() -> raise(role).tune(Map.of("batchRows", 1))))
        .contains("As its owner, run: ALTER TABLE");
    String error = failure(raise(role)::run);
    assertThat(db.column("SELECT version FROM eachbatch_backfills")).containsExactly("1");
    db.run(error.substring(error.indexOf("ALTER TABLE")));
    assertThat(raise(role).run().rows()).isEqualTo(6);
    assertThat(raise(role).restart().run().rows()).isEqualTo(10);
    assertThat(failure(() -> raise().tune(Map.of("throttleQuery", "SELECT true"))))
        .contains("other roles may write");
    raise().tune(Map.of("batchRows", 1));
    db.run("UPDATE eachbatch_backfills SET tuning = '{\"throttleQuery\": \"SELECT true\"}'");
    assertThat(failure(() -> raise().run())).contains("which another role may have put");
  }

  @Test
  void aFinishedBackfillOfVersionOneNeedsNoUpgrade() throws IOException {
    sample(1);
    String role = db.role("marker");
    db.run(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA " + db.name() + " TO PUBLIC",
        "UPDATE eachbatch_backfills_partitions SET done = true, next_key = end_key");
    assertThat(raise(role).run().done()).isTrue();
  }

  @Test
  void versionOneOfATableThatWasEmptyStaysDone() throws IOException {
    sample(1);
    db.run("DELETE FROM eachbatch_backfills_partitions", "TRUNCATE t", "INSERT INTO t VALUES (1)");
    BackfillResult result = raise().run();
    assertThat(result.done() && result.rows() == 0).isTrue();
  }
}
