package dev.eachbatch.it.plan.branch;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import dev.eachbatch.Backfill;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Plan;
import dev.eachbatch.it.backfill.BackfillIT;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Locks;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.ExecutionException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** 1,000 partitions by day with three indexes each, as a role that has no grant on any of them. */
class ThousandLeavesIT {
  private static final int ROWS = 20_000;
  private static Schema db;
  private static String role;

  @BeforeAll
  static void create() {
    db = new Schema();
    db.run(
        """
        CREATE TABLE t (n int, day date, tag int, v int NOT NULL DEFAULT 0, PRIMARY KEY (n, day)) PARTITION BY RANGE (day);
        CREATE INDEX ON t (tag);
        CREATE INDEX ON t (day)""",
        """
        DO $$ BEGIN FOR i IN 0..999 LOOP
          EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES FROM (%L) TO (%L)', i, date '2020-01-01' + i, date '2020-01-02' + i);
          IF i % 50 = 0 THEN COMMIT; END IF;
        END LOOP; END $$""",
        "INSERT INTO t SELECT g, date '2020-01-01' + g % 1000, -g FROM generate_series(1, "
            + ROWS
            + ") g",
        "ANALYZE t");
    role = db.role("pw");
    db.run(
        "GRANT SELECT, UPDATE ON t TO %1$s_reader; GRANT CREATE ON SCHEMA %1$s TO %1$s_reader"
            .formatted(db.name()));
  }

  /** Drops the partitions in steps, since one statement could not lock them all. */
  @AfterAll
  static void drop() throws SQLException {
    db.run(
        "DO $$ BEGIN FOR i IN 0..999 LOOP EXECUTE 'DROP TABLE t' || i; IF i % 50 = 0 THEN COMMIT; END IF; END LOOP; END $$");
    db.close();
  }

  private static void assertFewLocks(Runnable work) throws ExecutionException {
    assertThat(Locks.mostDuring(db, work)).isBetween(1L, 300L);
  }

  @ParameterizedTest
  @ValueSource(strings = {"numPartitions=12", "strategy=pages", "key=day"})
  void aRead(String option) throws Exception {
    assertFewLocks(() -> assertEachOnce(db.read(role, option), ROWS));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {
        "SELECT count(*), sum(n), max(day) FROM t; 20000 | 200010000 | 2022-09-26",
        "SELECT day FROM t WHERE n = 1001; 2020-01-02",
        "SELECT sum(n) FROM t WHERE tag IN (-5, -999); 1004",
        "SELECT n FROM t ORDER BY n DESC LIMIT 1; 20000",
        "SELECT count(*) FROM (SELECT * FROM t LIMIT 700); 700"
      })
  void aQuery(String query, String expected) throws Exception {
    assertFewLocks(() -> assertThat(lines(db.sql(query, role))).containsExactly(expected));
  }

  @Test
  void thePlanPacksSmallLeavesAndSaysWhyItTakesASnapshot() throws Exception {
    assertFewLocks(
        () -> {
          Plan plan = db.table(role).plan();
          assertThat(plan.partitions()).hasSizeLessThan(10);
          assertThat(plan.toString())
              .contains(
                  "under a snapshot",
                  "the table's 1000 partitions",
                  "could move a row from one to another");
        });
  }

  @Test
  void anExport(@TempDir Path dir) throws Exception {
    Database table = Exports.bare(db, role).include("t").where("t", "day >= '2022-03-01'");
    try (Connection ddl = db.connect()) {
      Schema.column(ddl, "BEGIN; LOCK t0, t500");
      assertFewLocks(
          () ->
              assertThat(Exports.summary(table.export(dir.toString())))
                  .containsExactly("t WRITTEN 4200 4200"));
      assertFewLocks(
          () ->
              assertThat(Exports.summary(table.export(dir.toString())))
                  .containsExactly("t UNCHANGED 4200 0"));
    }
  }

  @Test
  void aCount() throws Exception {
    assertFewLocks(() -> assertThat(db.table(role).count().run().count()).isEqualTo(ROWS));
  }

  @Test
  void aBackfill() throws Exception {
    assertFewLocks(
        () ->
            assertThat(db.table(role).backfill("raise").set("v = v + 1").run().rows())
                .isEqualTo(ROWS));
    assertThat(BackfillIT.values(db)).containsExactly("1 x " + ROWS);
  }

  /**
   * The rows are this test's own, and one of them moves to another partition while it is computed.
   */
  @Test
  void aComputedBackfillAndAnArchive(@TempDir Path dir) throws Exception {
    db.run(
        "GRANT DELETE ON t TO %s_reader; INSERT INTO t SELECT -g, date '2020-01-01' + 30 * g FROM generate_series(1, 10) g"
            .formatted(db.name()));
    EachBatch own = db.table(role, "indexWhere=n < 0", "numPartitions=1");
    Backfill mark =
        own.backfill("mark")
            .into("v")
            .compute(
                rows -> {
                  db.run("UPDATE t SET day = '2022-01-01' WHERE n = -1 AND day = '2020-01-31'");
                  return rows.selectExpr("n", "day", "7 AS v");
                });
    assertFewLocks(() -> assertThat(mark.run().rows()).isEqualTo(10));
    assertFewLocks(
        () ->
            assertThat(own.archive("move", dir.toString()).where("v = 7").run().rows())
                .isEqualTo(10));
  }

  @Test
  void aStream(@TempDir Path dir) throws Exception {
    assertFewLocks(
        () ->
            assertThatCode(() -> assertEachOnce(StreamIT.export(db, dir, role), ROWS))
                .doesNotThrowAnyException());
  }

  @Test
  void aLookup() throws Exception {
    assertFewLocks(
        () ->
            assertEachOnce(
                db.table(role).lookup(spark().range(1, 501)).on("id", "n").select("day").inner(),
                500));
  }

  @ParameterizedTest
  @ValueSource(strings = {"strategy=index", "strategy=pages", "snapshot=true"})
  void aLockedLeafThatIsPrunedBlocksNothing(String option) throws SQLException {
    try (Connection ddl = db.connect()) {
      Schema.column(ddl, "BEGIN; LOCK t0, t500, t999");
      assertThat(numbers(db.read(role, option).where("day BETWEEN '2020-01-02' AND '2020-04-10'")))
          .hasSize(2000);
      assertThat(db.table(role, "where=day = '2020-01-02'").count().run().count()).isEqualTo(20);
    }
  }
}
