package dev.eachbatch.it.backfill;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillFailure;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A backfill changes each row once while the application moves rows between partitions. */
class MovingRowsIT extends InSchema {
  private static final int ROWS = 4000;
  private static final int DAYS = 8;

  /**
   * A crowded table has so many indexes that a transaction may lock only one of its four
   * partitions.
   */
  private void create(String key, boolean crowded) {
    db.run(
        "CREATE TABLE t (n int NOT NULL, day int NOT NULL, v int NOT NULL DEFAULT 0, w int) PARTITION BY RANGE (day)",
        key.contains(",")
            ? "ALTER TABLE t ADD PRIMARY KEY (" + key + ")"
            : "CREATE INDEX ON t (" + key + ")");
    for (int day = 0; day < DAYS; day += 2) {
      db.run(
          "CREATE TABLE t%1$d PARTITION OF t FOR VALUES FROM (%1$d) TO (%1$d + 2)".formatted(day));
    }
    db.run("CREATE INDEX ON t (day) WHERE n < 0;".repeat(crowded ? 65 : 1));
  }

  private Backfill named(String... options) {
    return db.table(options).backfill("raise");
  }

  /**
   * Returns a random statement of the application. Every tenth row is never deleted, and may move
   * if there are over three kinds of statement.
   */
  private static String traffic(Random random, int kinds) {
    int kept = 10 * (1 + random.nextInt(ROWS / 10));
    return switch (random.nextInt(kinds)) {
      case 0 -> "DELETE FROM t WHERE n % 10 > 0 AND n BETWEEN " + kept + " AND " + (kept + 5);
      case 1 -> "INSERT INTO t VALUES (nextval('ids'), " + random.nextInt(DAYS) + ")";
      case 2 -> "UPDATE t SET w = 1 WHERE n BETWEEN " + kept + " AND " + (kept + 20);
      default ->
          "UPDATE t SET day = (day + %d) %% %d WHERE n %% 10 = 0 AND n BETWEEN %d AND %d"
              .formatted(1 + random.nextInt(DAYS - 1), DAYS, kept, kept + 600);
    };
  }

  private void application(Random random, int kinds, AtomicBoolean stop) {
    try (Connection connection = db.connect()) {
      while (!stop.get()) {
        try (Statement statement = connection.createStatement()) {
          statement.execute(traffic(random, kinds));
        } catch (SQLException e) {
          assertThat(e.getSQLState()).as("a deadlock").isEqualTo("40P01");
        }
      }
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "1 | n, day | false | set",
        "2 | n, day | true | set",
        "3 | n | true | statement",
        "4 | n, day | true | delete",
        "5 | n, day | false | forEach"
      })
  void eachRowIsChangedOnceUnderMovesInsertsAndDeletes(
      long seed, String key, boolean crowded, String work) {
    Random random = new Random(seed);
    create(key, crowded);
    db.run(
        "INSERT INTO t SELECT g, g * 7 / 10 % " + DAYS + " FROM generate_series(1, " + ROWS + ") g",
        "CREATE SEQUENCE ids START " + (ROWS + 1),
        "ANALYZE t");
    Backfill named = named("key=" + key, "numPartitions=2", "batchRows=" + (crowded ? 150 : 30));
    Backfill backfill =
        switch (work) {
          case "set" -> named.set("v = v + 1");
          case "statement" ->
              named.statement(
                  "UPDATE t SET v = t.v + 1 FROM batch b WHERE b.n = t.n AND b.day = t.day");
          case "delete" -> named.delete();
          default ->
              named.forEach(
                  (connection, batch) ->
                      Schema.column(
                          connection, "UPDATE t SET v = v + 1 WHERE " + batch.condition()));
        };
    backfill.maxBatches(3).run();
    db.run("DELETE FROM t WHERE n % 10 > 3");
    AtomicBoolean stop = new AtomicBoolean();
    CompletableFuture<Void> application =
        CompletableFuture.runAsync(
            () -> application(random, 5, stop), task -> new Thread(task).start());
    try {
      backfill.maxBatches(3).run();
      assertThat(backfill.run().done()).isTrue();
    } finally {
      stop.set(true);
      application.join();
    }
    assertThat(db.column("SELECT n || ' has ' || v FROM t WHERE v > 1 OR v = 0 AND n <= " + ROWS))
        .isEmpty();
    assertThat(db.number("SELECT count(*) FROM t WHERE n % 10 = 0 AND n <= " + ROWS))
        .isEqualTo(work.equals("delete") ? 0 : ROWS / 10);
  }

  @ParameterizedTest
  @CsvSource({"false, set", "true, set", "false, delete"})
  void otherTrafficFailsNoBackfillWhoseKeyBeginsWithTheDay(boolean crowded, String work) {
    create("day, n", crowded);
    db.run(
        "INSERT INTO t SELECT g, g % " + DAYS + " FROM generate_series(1, " + ROWS + ") g",
        "CREATE SEQUENCE ids START " + (ROWS + 1),
        "ANALYZE t");
    Backfill named = named("numPartitions=2", "batchRows=100");
    Backfill backfill =
        work.equals("set") ? named.set("v = v + 1") : named.delete().where("n % 20 = 0");
    AtomicBoolean stop = new AtomicBoolean();
    CompletableFuture<Void> application =
        CompletableFuture.runAsync(
            () -> application(new Random(6), 3, stop), task -> new Thread(task).start());
    try {
      assertThat(backfill.run().done()).isTrue();
    } finally {
      stop.set(true);
      application.join();
    }
    assertThat(db.number("SELECT count(*) FROM t WHERE n % 20 = 0 AND v <> 1 AND n <= " + ROWS))
        .isZero();
  }

  /**
   * Makes ten ids with a row for each day, and runs the batch that takes the days 0 and 1 of the
   * first.
   */
  private Backfill beginOnSharedIds(boolean crowded) {
    create("n, day", crowded);
    db.run(
        "INSERT INTO t SELECT n, day FROM generate_series(1, 10) n, generate_series(0, 6) day",
        "ANALYZE t");
    Backfill backfill = named("numPartitions=1", "batchRows=2").set("v = v + 1");
    assertThat(backfill.maxBatches(1).run().rows()).isEqualTo(2);
    return backfill;
  }

  @ParameterizedTest
  @CsvSource({"false, 1", "false, 6", "true, 1", "true, 6"})
  void aRowIsFollowedAmongOthersThatShareItsId(boolean crowded, int day) {
    beginOnSharedIds(crowded);
    db.run("UPDATE t SET day = 7 WHERE n = 1 AND day = " + day, "UPDATE t SET w = 1 WHERE n = 1");
    assertThat(named().set("v = v + 1").run().done()).isTrue();
    assertThat(BackfillIT.values(db)).containsExactly("1 x 70");
  }

  @Test
  void aRowThatMayBeEitherOfTwoKeepsItFromBeingDone() {
    beginOnSharedIds(true);
    db.run("DELETE FROM t WHERE n = 1 AND day = 0", "UPDATE t SET day = 7 WHERE n = 1 AND day = 6");
    Backfill backfill = named().set("v = v + 1");
    String error = failure(backfill::run);
    assertThat(error).contains("is not done", "such as [(1, 7)]");
    assertThat(failure(backfill::run)).isEqualTo(error);
    db.run("UPDATE t SET v = 1 WHERE day = 7", error.substring(error.indexOf("UPDATE ")));
    assertThat(backfill.run().done()).isTrue();
    assertThat(BackfillIT.values(db)).containsExactly("1 x 69");
  }

  @Test
  void checklistsOutlastLostCommitsAndASecondRunner() throws Exception {
    create("n, day", true);
    db.run("INSERT INTO t SELECT g, g % 8 FROM generate_series(1, 1200) g", "ANALYZE t");
    try (CommitCutter proxy = new CommitCutter(db, "v = v + 1")) {
      Backfill backfill =
          named(proxy.option(), "numPartitions=1", "batchRows=50")
              .set("v = v + 1")
              .where("n % 3 > 0");
      assertThat(List.of(backfill, backfill).parallelStream().map(each -> each.run().done()))
          .containsOnly(true);
      assertThat(proxy.cuts()).isPositive();
    }
    assertThat(BackfillIT.values(db)).containsExactly("0 x 400", "1 x 800");
  }

  @ParameterizedTest
  @CsvSource({"n, day, 27, 3", "day, n, 3, 27"})
  void aBadRowIsSetAsideAndIsNotStruckOffOnceItHasMoved(
      String first, String second, String firstValue, String secondValue) {
    create(first + ", " + second, true);
    db.run("INSERT INTO t SELECT g, g % 8, 0, sign(g % 9) FROM generate_series(1, 30) g");
    Backfill backfill = named("maxFailedRows=3").set("v = v + 1 / w");
    assertThat(backfill.run().rows()).isEqualTo(27);
    db.run("UPDATE t SET w = 1", "DELETE FROM t WHERE n = 18", "UPDATE t SET day = 7 WHERE n = 27");
    assertThat(backfill.retryFailures().rows()).isEqualTo(1);
    assertThat(backfill.failures())
        .extracting(BackfillFailure::key)
        .containsExactly(List.of(firstValue, secondValue));
    String error = backfill.failures().get(0).error();
    db.run(error.substring(error.indexOf("WITH ")));
    assertThat(backfill.status().done()).isTrue();
  }

  @Test
  void aRoleThatMayOnlyDeleteOrOnlyUpdateSomeRowsNeedsNoMore() {
    create("n, day", true);
    String role = db.role("pw");
    db.run(
        "INSERT INTO t SELECT g, g / 20000 FROM generate_series(1, 30000) g",
        "GRANT SELECT, DELETE ON t TO PUBLIC",
        "GRANT CREATE ON SCHEMA " + db.name() + " TO PUBLIC");
    assertThat(
            named(role, "batchRows=30000", "numPartitions=1")
                .delete()
                .where("n > 100")
                .run()
                .rows())
        .isEqualTo(29_900);
    db.run(
        "GRANT UPDATE ON t TO PUBLIC",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY sees ON t FOR SELECT USING (true)",
        "CREATE POLICY changes ON t FOR UPDATE USING (n <= 40)");
    assertThat(named(role).set("v = 1").restart().run().status())
        .extracting(BackfillStatus::done, BackfillStatus::rows)
        .containsExactly(true, 40L);
  }

  @Test
  void codeIsToldKeysThatRowsHave() {
    create("n, day", false);
    db.run(
        "INSERT INTO t SELECT g, g FROM generate_series(1, 7) g", "CREATE TABLE told (ends text)");
    named("numPartitions=1", "batchRows=3")
        .forEach(
            (connection, batch) ->
                Schema.column(
                    connection,
                    "INSERT INTO told VALUES ('"
                        + batch.lower().orElse(List.of())
                        + batch.upper().orElse(List.of())
                        + "')"))
        .run();
    assertThat(db.column("TABLE told")).containsExactly("[][4, 4]", "[4, 4][7, 7]", "[7, 7][]");
  }
}
