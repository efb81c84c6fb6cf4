package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.backfill.BackfillIT.values;
import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A backfill says that it is done only if it is, whatever has happened to its table. */
class CompletionIT extends InSchema {
  private static final String RELOAD =
      "TRUNCATE %1$s; INSERT INTO %1$s (n) SELECT generate_series(%2$s)";

  private Backfill raise(String... options) {
    return db.table(
            Stream.concat(Stream.of("batchRows=20", "numPartitions=2"), Stream.of(options))
                .toArray(String[]::new))
        .backfill("raise")
        .set("v = v + 1");
  }

  /**
   * Makes the rows 1 to 100, in four partitions by day. With 65 more indexes, a transaction may
   * lock only one partition.
   */
  private void partitioned(String key, int indexes) {
    db.run(
        "CREATE TABLE t (n int, day int DEFAULT 0, v int NOT NULL DEFAULT 0, PRIMARY KEY (%s)) PARTITION BY LIST (day)"
            .formatted(key));
    for (int day = 0; day < 4; day++) {
      db.run("CREATE TABLE t%1$d PARTITION OF t FOR VALUES IN (%1$d)".formatted(day));
    }
    db.run(
        "CREATE INDEX ON t (day) WHERE n < 0;".repeat(indexes)
            + "INSERT INTO t SELECT g, (g - 1) / 25 FROM generate_series(1, 100) g",
        "ANALYZE t");
  }

  private String assertNotDone(Backfill backfill, String why) {
    String error = failure(backfill::run);
    assertThat(error).contains(why, "restart()");
    assertThat(backfill.status().state()).isEqualTo(BackfillStatus.State.FAILED);
    assertThat(failure(backfill::run)).contains(why);
    return error;
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {"1, 100 | SELECT 1", "101, 200 | VACUUM FULL t", "1, 0 | SELECT 1"})
  void aTableThatIsReloadedBetweenRunsIsRefused(String keys, String later) {
    db.numbers(100);
    raise().maxBatches(2).run();
    db.run(RELOAD.formatted("t", keys), later);
    assertThat(failure(raise()::dryRun)).contains("was truncated");
    assertNotDone(raise(), "was truncated");
    assertThat(db.number("SELECT count(*) FROM t WHERE v > 0")).isZero();
    assertThat(raise().restart().run().rows()).isEqualTo(db.number("SELECT count(*) FROM t"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 100) | was truncated and loaded again",
        "DELETE FROM t; INSERT INTO t SELECT generate_series(1, 100) | was emptied and loaded again",
        "UPDATE t SET v = v | null",
        "CLUSTER t USING t_pkey | null"
      })
  void aRunNoticesAReloadAndOutlastsARewrite(String change, String error) throws Exception {
    db.numbers(100);
    db.run("CREATE TABLE hold AS SELECT 20 AS rows");
    Backfill backfill =
        raise("numPartitions=1", "throttleQuery=SELECT (SELECT sum(v) FROM t) >= rows FROM hold");
    CompletableFuture<Throwable> run;
    try (Connection loader = db.connect()) {
      // The loader's transaction is older than the batch, and its rows are not.
      Schema.column(loader, "BEGIN; SELECT pg_current_xact_id()");
      run = CompletableFuture.supplyAsync(() -> catchThrowable(backfill::run));
      await("it waits after a batch", () -> backfill.status().waiting().isPresent());
      Schema.column(loader, change + "; UPDATE hold SET rows = 999; COMMIT");
    }
    assertThat(String.valueOf(run.get())).contains(error);
    assertThat(values(db)).containsExactly(error.equals("null") ? "1 x 100" : "0 x 100");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void rowsThatAreAllDeletedAndInsertedAreNotRowsThatAreAllUpdated(boolean reloaded)
      throws SQLException {
    db.numbers(100);
    raise().maxBatches(2).run();
    try (Connection application = db.connect()) {
      Schema.column(
          application,
          reloaded
              ? "DELETE FROM t; INSERT INTO t SELECT generate_series(1, 100)"
              : "UPDATE t SET v = v");
    }
    if (reloaded) {
      assertNotDone(raise(), "was emptied and loaded again");
    } else {
      assertThat(raise().run().done()).isTrue();
    }
    assertThat(values(db)).containsExactly(reloaded ? "0 x 100" : "1 x 100");
  }

  @Test
  void theSameRowsWrittenAnewGoOnByTheErrorsStatement() {
    db.numbers(100);
    raise().maxBatches(2).run();
    db.run("CREATE TABLE kept AS TABLE t; TRUNCATE t; INSERT INTO t TABLE kept");
    String error = assertNotDone(raise(), "was truncated");
    db.run(error.substring(error.indexOf("UPDATE ")));
    assertThat(raise().run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 100");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "TRUNCATE t0; INSERT INTO t SELECT generate_series(1, 25) | t0 was truncated",
        "DROP TABLE t0; CREATE TABLE fresh PARTITION OF t FOR VALUES IN (0); INSERT INTO t SELECT generate_series(1, 25) | was replaced"
      })
  void soIsAPartitionThatWasFinished(String change, String why) {
    partitioned("n, day", 65);
    raise("batchRows=25").maxBatches(1).run();
    db.run(change);
    assertNotDone(raise(), why);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "0 | day = 0 WHERE n = 41",
        "0 | day = 3 WHERE n = 40",
        "0 | day = 3 WHERE n = 1",
        "65 | day = 0 WHERE n IN (41, 100)",
        "65 | day = 3 WHERE n = 1",
        "65 | day = 0 WHERE n = 30"
      })
  void aRowThatMovesAcrossThePositionIsChangedOnce(int indexes, String move) {
    partitioned("n, day", indexes);
    Backfill backfill = raise("numPartitions=1", "batchRows=40");
    backfill.maxBatches(1).run();
    db.run("UPDATE t SET " + move, "INSERT INTO t SELECT generate_series(1001, 3000), 3");
    assertThat(backfill.run().done()).isTrue();
    assertThat(values(db)).containsExactly("0 x 2000", "1 x 100");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "day, n | 0 | day = 0 WHERE n = 100",
        "day, n | 0 | day = 1 WHERE n = 1",
        "day, n | 65 | day = 0 WHERE n = 100"
      })
  void aRowThatMovesPastItIsNoticed(String key, int indexes, String move) {
    partitioned(key, indexes);
    Backfill backfill = raise("numPartitions=1", "batchRows=" + (move.endsWith("= 1") ? 20 : 40));
    backfill.maxBatches(1).run();
    db.run(
        "UPDATE t SET " + move,
        "INSERT INTO t SELECT generate_series(1001, 30000), 3",
        "DELETE FROM t WHERE n % 10 = 5");
    String error = assertNotDone(backfill, "an update of (day) has moved rows");
    assertThat(db.number("SELECT count(*) FROM t WHERE n <= 100 AND v <> 1")).isEqualTo(1);
    db.run(error.substring(error.indexOf("WITH ")));
    assertThat(backfill.status().done()).isTrue();
    assertThat(db.number("SELECT count(*) FROM eachbatch_backfills_census")).isZero();
  }

  /**
   * Half of the rows are deleted, on both sides of the position. The ids are random, so that no new
   * row can be told by its id.
   */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "day = 0 WHERE g = 39999 | has moved rows",
        "day = 2 WHERE g = 1 | has moved rows",
        "day = 2 WHERE g = 30001 | null"
      })
  void noNumberOfDeletesHidesAMoveOrLooksLikeOne(String move, String error) {
    db.run(
        "CREATE TABLE t (day int, n uuid DEFAULT gen_random_uuid(), g int, v int DEFAULT 0, PRIMARY KEY (day, n)) PARTITION BY RANGE (day)",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        "INSERT INTO t (day, g) SELECT g / 10000, g FROM generate_series(1, 40000) g",
        "ANALYZE t");
    Backfill backfill = raise("numPartitions=1", "batchRows=12000");
    backfill.maxBatches(1).run();
    db.run(
        "UPDATE t SET " + move,
        "DELETE FROM t WHERE g % 2 = 0",
        "INSERT INTO t (day) SELECT g % 5 FROM generate_series(1, 5000) g");
    assertThat(String.valueOf(catchThrowable(backfill::run))).contains(error);
    assertThat(db.number("SELECT count(*) FROM t WHERE g > 0 AND v <> 1"))
        .isEqualTo(error.equals("null") ? 0 : 1);
    assertThat(db.number("SELECT count(*) FROM eachbatch_backfills_census") == 0)
        .isEqualTo(error.equals("null"));
  }

  @Test
  void aReloadBeforeTheFirstBatchIsNoticed() {
    db.numbers(100);
    raise().maxBatches(0).run();
    db.run(RELOAD.formatted("t", "1, 200"));
    assertNotDone(raise(), "was truncated");
  }

  @Test
  void aRowThatMovesBehindADeleteIsNoticed() {
    partitioned("day, n", 0);
    Backfill purge =
        db.table("batchRows=40", "numPartitions=1").backfill("purge").delete().where("n % 2 = 0");
    purge.maxBatches(1).run();
    db.run("UPDATE t SET day = 0 WHERE n = 90");
    assertNotDone(purge, "an update of (day) has moved rows");
  }

  /**
   * The ranges of the first and the last key end inside a shop. The second key follows days, and
   * not shops.
   */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "shop, day, n | day | day = 0 WHERE n = 30000 | has moved rows",
        "shop, day, n | day | day = 0 WHERE n = 0 | null",
        "shop, n, day | shop, day | shop = 0 WHERE n = 30000 | has moved rows",
        "shop, n, day | shop, day | day = 0 WHERE n = 30000 | null",
        "shop, day | day | day = 0 WHERE n = 30000 | has moved rows",
        "shop, day | day | day = 0 WHERE n = 0 | null"
      })
  void aMoveThatTheKeyCannotFollowIsNoticed(String key, String by, String move, String error) {
    db.run(
        "CREATE TABLE t (shop int, day int, n int, v int DEFAULT 0, PRIMARY KEY (%s)) PARTITION BY RANGE (%s)"
            .formatted(key, by),
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        "INSERT INTO t SELECT 1, %s, g FROM generate_series(1, 30000) g"
            .formatted(key.contains("n") ? "1" : "g"),
        "ANALYZE t");
    Backfill backfill = raise("numPartitions=1", "batchRows=8000");
    backfill.maxBatches(1).run();
    db.run("UPDATE t SET " + move, "DELETE FROM t WHERE n = 29000");
    assertThat(String.valueOf(catchThrowable(backfill::run))).contains(error);
    assertThat(db.number("SELECT count(*) FROM t WHERE v <> 1"))
        .isEqualTo(error.equals("null") ? 0 : 1);
  }

  @Test
  void aMoveOfAnIdThatEachDayHasIsNoticed() {
    partitioned("day, n", 0);
    db.run("UPDATE t SET n = n % 25", "CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4)");
    raise("numPartitions=1").maxBatches(2).run();
    db.run("UPDATE t SET day = 4 WHERE (day, n) = (2, 7)", "DELETE FROM t WHERE (day, n) = (0, 7)");
    assertNotDone(raise(), "has moved rows");
  }

  @Test
  void aDeleteAndAnInsertOfAnIdThatEachDayHasAreNoMoveIfTheNewRowIsRight() {
    partitioned("day, n", 0);
    db.run("UPDATE t SET n = n % 25", "CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4)");
    raise("numPartitions=1").where("v = 0").maxBatches(2).run();
    db.run("DELETE FROM t WHERE (day, n) = (2, 7)", "INSERT INTO t VALUES (7, 4, 1)");
    assertThat(raise().where("v = 0").run().done()).isTrue();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "TRUNCATE t3",
        "DELETE FROM t3",
        "DROP TABLE t3; CREATE TABLE fresh PARTITION OF t FOR VALUES IN (3)"
      })
  void aPartitionThatIsYetToComeMayBeReloaded(String emptying) {
    partitioned("day, n", 0);
    raise("numPartitions=1").maxBatches(2).run();
    db.run(emptying + "; INSERT INTO t SELECT generate_series(76, 100), 3");
    assertThat(raise().run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 100");
  }

  @Test
  void setLoggedIsNoReload() {
    db.numbers(100);
    db.run("ALTER TABLE t SET UNLOGGED");
    raise().maxBatches(2).run();
    db.run("ALTER TABLE t SET LOGGED");
    assertThat(raise().run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 100");
  }

  @Test
  void ordinaryTrafficAndHarmlessMovesAreNoReasonToFail() {
    partitioned("day, n", 0);
    db.run("DELETE FROM t WHERE n = 90");
    Backfill backfill = raise("numPartitions=1").where("v = 0");
    backfill.maxBatches(2).run();
    db.run(
        "DELETE FROM t WHERE n IN (5, 70)",
        "INSERT INTO t VALUES (90, 3), (500, 0)",
        "UPDATE t SET day = 2 WHERE n IN (1, 80)",
        "VACUUM FULL t");
    backfill.maxBatches(2).run();
    db.run("DROP TABLE t1", "TRUNCATE t0");
    assertThat(backfill.run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 50");
  }

  @Test
  void aTriggerThatChangesTheKeyIsRefused() {
    db.numbers(100);
    db.run(
        "CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := CASE OLD.n WHEN 30 THEN 70 ELSE OLD.n END; RETURN NEW; END'",
        "CREATE TRIGGER shift BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION shift()",
        "DELETE FROM t WHERE n = 70");
    assertThat(failure(raise("numPartitions=1")::run)).contains("a trigger changes the key (n)");
    assertThat(values(db)).containsExactly("0 x 79", "1 x 20");
  }

  /** An update moves a row that is to be deleted to a page that the delete has passed. */
  @Test
  void aDeleteByPagesFindsARowThatKeepsMoving() {
    db.run(
        "CREATE TABLE t (n int, pad text)",
        "ALTER TABLE t ALTER pad SET STORAGE PLAIN",
        "INSERT INTO t SELECT g, repeat('x', 3000) FROM generate_series(1, 20) g",
        "ANALYZE t");
    Backfill purge = db.table("batchRows=10").backfill("purge").delete().where("n <= 10 OR n = 20");
    assertThat(purge.maxBatches(1).run().rows()).isEqualTo(10);
    db.run("VACUUM t", "UPDATE t SET pad = pad WHERE n = 20");
    assertThat(db.number("SELECT (ctid::text::point)[0] FROM t WHERE n = 20")).isLessThan(5);
    BackfillResult result = purge.maxBatches(1).run();
    assertThat(result.done()).isTrue();
    assertThat(result.status().rows()).isEqualTo(11);
    assertThat(db.number("SELECT count(*) FROM t WHERE n = 20")).isZero();
  }

  @Test
  void aDeleteByPagesThatCannotCatchARowIsNotDone() {
    db.run(
        "CREATE TABLE t AS SELECT generate_series(1, 10) AS n",
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE TRIGGER keep BEFORE DELETE ON t FOR EACH ROW WHEN (OLD.n = 5) EXECUTE FUNCTION keep()");
    Backfill purge = db.table().backfill("purge").delete();
    assertThat(failure(purge::run)).contains("is not done", "are still there");
    db.run("DROP TRIGGER keep ON t", "INSERT INTO t SELECT generate_series(11, 2000)");
    assertThat(purge.run().status())
        .extracting(BackfillStatus::done, BackfillStatus::rows)
        .containsExactly(true, 2000L);
  }

  @Test
  void aDayThatIsDroppedAndOneThatIsLoadedAreNoMove() {
    partitioned("day, n", 0);
    db.run(
        "TRUNCATE t; INSERT INTO t SELECT g, day FROM generate_series(1, 50) g, generate_series(0, 2) day",
        "ANALYZE t");
    raise("numPartitions=1").where("v = 0").maxBatches(1).run();
    db.run(
        "INSERT INTO t SELECT g, 3, 1 FROM generate_series(1, 50) g",
        "DELETE FROM t WHERE day = 0");
    assertThat(raise().where("v = 0").run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 150");
  }

  @Test
  void aQueueThatHasTurnedOverWasNotReloaded() throws SQLException {
    db.numbers(100);
    raise().maxBatches(2).run();
    try (Connection application = db.connect()) {
      Schema.column(
          application,
          "INSERT INTO t SELECT generate_series(101, 200); DELETE FROM t WHERE n <= 100");
    }
    assertThat(raise().run().done()).isTrue();
  }

  @Test
  void aRecurringOneGoesRoundAgainAfterAReload() {
    db.numbers(100);
    Backfill nightly = raise().where("v = 0").recurring(true);
    nightly.maxBatches(2).run();
    db.run(RELOAD.formatted("t", "1, 100"));
    assertThat(failure(nightly::run)).contains("was truncated");
    assertThat(raise().where("v = 0").recurring(true).run().done()).isTrue();
    assertThat(values(db)).containsExactly("1 x 100");
  }

  /**
   * After each of the backfill's deletes, a trigger replaces the matching rows by more than the
   * backfill deletes at once.
   */
  @Test
  void aDeleteByPagesDoesNotMissARowThatOthersHaveDeleted() {
    db.run(
        "CREATE TABLE t AS SELECT generate_series(1, 10) AS n",
        "CREATE FUNCTION churn() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS 'BEGIN IF pg_trigger_depth() = 1 THEN DELETE FROM t WHERE n < 0; INSERT INTO t SELECT generate_series(-1001, -1); END IF; RETURN NULL; END'",
        "CREATE TRIGGER churn AFTER DELETE ON t EXECUTE FUNCTION churn()");
    assertThat(db.table().backfill("purge").delete().run().done()).isTrue();
    assertThat(db.number("SELECT count(*) FROM t WHERE n > 0")).isZero();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "DELETE FROM t0; INSERT INTO t SELECT generate_series(1, 25) | t0 was emptied and loaded again",
        "TRUNCATE t0; INSERT INTO t SELECT generate_series(1, 25); ALTER TABLE t ADD w int | t0 was truncated"
      })
  void aSmallPartitionsReloadIsNoticedBesideAMigrationToo(String change, String why)
      throws SQLException {
    try (Connection loader = db.connect()) {
      Schema.column(
          loader,
          "CREATE TABLE t (n int, day int DEFAULT 0, v int DEFAULT 0, PRIMARY KEY (day, n)) PARTITION BY LIST (day); CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t SELECT g, (g > 25)::int FROM generate_series(1, 1000) g; ANALYZE t");
    }
    await(
        "the load is counted",
        () -> db.number("SELECT pg_stat_get_tuples_inserted('t0'::regclass)") == 25);
    raise("numPartitions=1").maxBatches(2).run();
    try (Connection loader = db.connect()) {
      Schema.column(loader, change);
    }
    await(
        "the reload is counted",
        () -> db.number("SELECT pg_stat_get_tuples_inserted('t0'::regclass)") == 50);
    assertNotDone(raise(), why);
  }

  @Test
  void manyLeftoverRowsAreDeletedInASecondPassThatKeepsItsPosition() {
    db.run("CREATE TABLE t AS SELECT generate_series(1, 1000) AS n", "ANALYZE t");
    Backfill purge = db.table("batchRows=5000").backfill("purge").delete();
    purge.maxBatches(0).run();
    db.run("INSERT INTO t SELECT generate_series(1, 20000)");
    assertThat(purge.maxBatches(2).run().done()).isFalse();
    assertThat(db.number("SELECT count(*) FROM t")).isBetween(10_000L, 19_000L);
    assertThat(purge.run().status())
        .extracting(BackfillStatus::done, BackfillStatus::rows)
        .containsExactly(true, 21_000L);
  }

  @Test
  void theLastCheckOfADeleteByPagesHoldsNoSnapshotWhileItIsThrottled() {
    db.run(
        "CREATE TABLE t AS SELECT generate_series(1, 10) AS n",
        "CREATE TABLE hold AS SELECT true AS held");
    Backfill purge =
        db.table("throttleQuery=SELECT held AND NOT EXISTS (SELECT FROM t) FROM hold")
            .backfill("purge")
            .delete();
    CompletableFuture<BackfillResult> run = CompletableFuture.supplyAsync(purge::run);
    await("the pass has ended", () -> purge.status().rows() == 10);
    for (int look = 0; look < 20; look++) {
      assertThat(purge.status().done()).isFalse();
      assertThat(db.backends("application_name ~ 'snapshot' AND backend_xmin IS NOT NULL"))
          .isZero();
    }
    db.run("UPDATE hold SET held = false");
    assertThat(run.join().done()).isTrue();
  }
}
