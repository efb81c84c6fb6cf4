package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.backfill.BackfillIT.values;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests listing, tuning and repeating backfills, and tables that have no unique key. */
class OperationsIT extends InSchema {
  private Backfill raise(String... options) {
    return db.table(options).backfill("raise").set("v = v + 1");
  }

  private dev.eachbatch.Database database() {
    return EachBatch.database(
        spark(), Map.of("url", db.url(), "ledgerTable", db.name() + ".eachbatch_backfills"));
  }

  @Test
  void aTuningReachesARunnerThatRests() {
    db.numbers(100);
    CompletableFuture<BackfillResult> run =
        CompletableFuture.supplyAsync(
            raise("batchRows=10", "batchPause=1h", "numPartitions=1")::run);
    await("it has a rate", () -> raise().status().rowsPerSecond() > 0);
    BackfillStatus listed = database().backfills().get(0);
    assertThat(listed.toString())
        .contains("raise of " + db.name() + ".t: IN_PROGRESS, 10.0%", "left", "last progress");
    assertThat(listed.timeLeft().orElseThrow().toSeconds())
        .isEqualTo((long) Math.ceil(90 / listed.rowsPerSecond()));
    Map.of(
            "batchRow",
            "Did you mean batchRows?",
            "url",
            "tune cannot change url",
            "batchPause",
            "with its unit",
            "maxWalRate",
            "such as 500kB")
        .forEach(
            (name, why) ->
                assertThat(failure(() -> raise().tune(Map.of(name, "5")))).contains(why));
    database().backfill(" raise").tune(Map.of(" Batch_Pause", "OFF ", "batchRows", 45));
    assertThat(run.join().batches()).isEqualTo(3);
    raise().tune(Map.of("batchPause", ""));
    assertThat(raise().status().tuning()).isEqualTo(Map.of("batchRows", "45"));
    assertThat(raise().recurring(true).run().status().rows()).isEqualTo(100);
    assertThat(raise().status().tuning()).hasSize(1);
  }

  @Test
  void aRunnerThatHasGoneSilentIsDead() {
    db.numbers(20);
    raise("batchRows=10").maxBatches(1).run();
    db.run(
        "UPDATE eachbatch_backfills SET seen_at = now() - interval '11 s', rows_per_second = 5",
        "UPDATE eachbatch_backfills_partitions SET waiting = 'stale'");
    assertThat(raise().status().toString()).contains("no runner").doesNotContain("stale", "left");
    db.run("UPDATE eachbatch_backfills SET seen_at = NULL");
    assertThat(raise().status().waiting()).as("an interrupted runner's").isEmpty();
  }

  @Test
  void aFinishedBackfillSaysSoUnlessItRecurs() {
    db.numbers(10);
    Backfill purge = db.table().backfill("purge").delete();
    purge.where("n <= 5").run();
    db.run("INSERT INTO t VALUES (0)");
    assertThat(Logs.during(purge.where("n <= 5")::run))
        .contains("finished earlier, at " + purge.status().finishedAt().orElseThrow())
        .doesNotContain("100.0%");
    assertThat(purge.recurring(true).dryRun().estimatedRows()).isEqualTo(6);
    assertThat(purge.where("n <= 6").recurring(true).run().rows()).isEqualTo(2);
    purge.pause();
    assertThat(Logs.during(purge.where("n <= 7").recurring(true)::run))
        .contains("is paused")
        .doesNotContain("make it recurring");
    db.run("DROP TABLE t");
    assertThat(database().backfill("purge").restart().status().state())
        .isEqualTo(BackfillStatus.State.NOT_STARTED);
  }

  @Test
  void aMistypedNameGetsTheNearest() {
    db.numbers(1);
    raise().run();
    Backfill typo = db.table().backfill("riase");
    String nearest = "Did you mean \"raise\"?";
    Stream.<ThrowingCallable>of(
            typo::pause,
            typo::resume,
            typo::failures,
            typo.delete()::amend,
            typo.delete()::retryFailures,
            () -> typo.tune(Map.of("gentle", true)),
            () -> database().backfill("riase"))
        .forEach(control -> assertThat(failure(control)).contains(nearest));
    assertThat(Logs.during(typo::status)).contains(nearest);
    assertThat(failure(() -> database().backfill("raise_prices"))).contains("nearest is \"raise\"");
  }

  @Test
  void aDryRunCountsOnBatchesThatGrow() {
    db.numbers(45_000);
    // After a first batch of 1,000 rows, each has the 800 that usually take 8 ms.
    assertThat(raise("numPartitions=1").dryRun().estimatedBatches()).isEqualTo(56);
    assertThat(raise("numPartitions=1", "batchTime=500ms").dryRun().estimatedBatches())
        .isEqualTo(6);
    assertThat(raise("numPartitions=1", "batchRows=500").dryRun().estimatedBatches()).isEqualTo(90);
    String role = db.role("marker");
    db.run("GRANT SELECT, UPDATE ON t TO PUBLIC");
    assertThat(raise(role).dryRun().advice())
        .singleElement()
        .asString()
        .contains("may not create the ledger");
  }

  @Test
  void theAdviceForATableWithNoUniqueKeyLeadsOn() {
    db.run("CREATE TABLE t AS SELECT g % 3 AS day, 0 AS v FROM generate_series(1, 30) g");
    String advice = failure(() -> raise().run());
    db.run(advice.substring(advice.indexOf("CREATE")).replace("<that column>", "day"));
    assertThat(failure(() -> raise().run())).contains("give it as the option key");
    assertThat(failure(() -> raise("key=day", "maxFailedRows=1").run()))
        .contains("needs a unique key");
    assertThat(raise("key=day", "batchRows=4").run().batches()).isEqualTo(3);
    assertThat(values(db)).containsExactly("1 x 30");
  }

  @Test
  void aLogThatWasAnalysedWhenNearlyEmptyIsStillPurgedInBatches() {
    String fill = "INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 1400) g";
    db.run(
        "CREATE TABLE t (n int, pad text) WITH (autovacuum_enabled = off)",
        fill,
        "DELETE FROM t WHERE n < 1400",
        "VACUUM ANALYZE t",
        fill);
    assertThat(db.table("batchRows=100").backfill("purge").delete().maxBatches(1).run().rows())
        .isLessThan(200);
  }

  /** The change moves rows that are to be deleted to pages that the delete has passed. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "'' | SELECT 1",
        "'' | VACUUM FULL t",
        "PARTITION BY LIST (v) | VACUUM t; UPDATE t SET pad = pad WHERE n % 100 = 0 AND n > 10000; ANALYZE t"
      })
  void aDeleteNeedsNoIndex(String layout, String change) {
    db.run("CREATE TABLE t (n int, v int, pad text) " + layout);
    if (!layout.isEmpty()) {
      db.run(
          "CREATE TABLE even PARTITION OF t FOR VALUES IN (0)",
          "CREATE TABLE odd PARTITION OF t DEFAULT");
    }
    db.run(
        "INSERT INTO t SELECT g, g % 2, repeat('x', 100) FROM generate_series(1, 20000) g",
        "VACUUM ANALYZE t");
    Backfill purge = db.table("batchRows=1000").backfill("purge").delete().where("n % 10 <> 1");
    assertThat(purge.dryRun().advice()).isEmpty();
    assertThat(purge.maxBatches(8).run().rows()).isBetween(6000L, 7500L);
    assertThat(Cost.of(db, () -> purge.maxBatches(1).run()).buffers()).isLessThan(4000);
    db.run(change.split(";"));
    await(
        "the server has counted",
        () ->
            !change.contains("UPDATE")
                || db.number("SELECT pg_stat_get_tuples_updated('even'::regclass)") > 0);
    assertThat(purge.run().status().rows()).isEqualTo(18_000);
    assertThat(db.column("SELECT DISTINCT n % 10 FROM t")).containsExactly("1");
  }
}
