package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.rows;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.Report.State;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.CrashingFileSystem;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Exports again and again, with random changes and crashes in between and writers at work
 * meanwhile. The oracle is the server's own answer under the export's snapshot.
 */
class RandomExportIT {
  private static final int RUNS = 8;

  private static final List<String> CHANGES =
      List.of(
          "UPDATE # SET v = v + 1 WHERE n % 997 = ?",
          "UPDATE # SET n = n + 10000 * (1 + ?) WHERE n = ?",
          "DELETE FROM # WHERE n % 500 = ?",
          "DELETE FROM # WHERE n > 3 * ?",
          "INSERT INTO # (n, v) SELECT generate_series(?, 2 * ?), 0",
          "VACUUM #",
          "VACUUM FREEZE #",
          "VACUUM FULL #",
          "TRUNCATE #",
          "ALTER TABLE # ADD IF NOT EXISTS more int DEFAULT ?",
          "ALTER TABLE # DROP IF EXISTS more",
          "ALTER TABLE # DROP IF EXISTS more, ADD more int DEFAULT ?",
          "ALTER TABLE # ALTER v TYPE bigint USING v + ?",
          "ALTER TYPE mood RENAME VALUE 'a' TO 'x'; ALTER TYPE mood RENAME VALUE 'b' TO 'a'; ALTER TYPE mood RENAME VALUE 'x' TO 'b'",
          "ALTER TABLE plain RENAME TO x; ALTER TABLE other RENAME TO plain; ALTER TABLE x RENAME TO other",
          "ALTER TABLE parted DETACH PARTITION low; UPDATE low SET v = ? WHERE n = ?; ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (1500)");

  private static final List<String> TABLES = List.of("other", "parted", "plain");

  @TempDir Path directory;
  private long kept;
  private long moved;
  private int crashes;

  @Test
  void theFolderIsTheDatabaseAtTheLastMoment() throws Exception {
    for (long seed : Seeds.of(15, 4)) {
      try (Schema db = new Schema()) {
        runCase(db, new Random(seed), directory.resolve(db.name()), seed % 3 == 0);
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("Replay with -Dit.test=RandomExportIT -Dseed=" + seed, e);
      }
    }
    if (!Seeds.replaying()) {
      assertThat(kept).isGreaterThan(moved / 4);
      assertThat(crashes).isGreaterThan(3);
    }
  }

  /** A whole table is one part in each run, so that the plain ones are checked together. */
  private void runCase(Schema db, Random random, Path dir, boolean whole) throws Exception {
    db.run(
        """
        CREATE TYPE mood AS ENUM ('a', 'b');
        CREATE TABLE plain (n int, v int, mood mood DEFAULT 'a') WITH (fillfactor = 90);
        CREATE TABLE other (LIKE plain INCLUDING DEFAULTS);
        CREATE TABLE parted (LIKE plain INCLUDING DEFAULTS) PARTITION BY RANGE (n);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (1500);
        CREATE TABLE high PARTITION OF parted DEFAULT""");
    TABLES.forEach(
        table ->
            db.run(
                "INSERT INTO %1$s SELECT generate_series(1, 5000), %2$d; ANALYZE %1$s"
                    .formatted(table, table.length())));
    String path = CrashingFileSystem.at(dir);
    for (int run = 0; run < RUNS; run++) {
      for (int changes = random.nextInt(4); changes > 0; changes--) {
        db.run(change(random, CHANGES.size()));
      }
      String size = "batchRows=" + (whole ? 5000 : 100 + random.nextInt(200));
      try (Connection late = db.connect()) {
        Schema.column(
            late, "BEGIN; SELECT pg_current_xact_id(); SAVEPOINT s; " + change(random, 3));
        db.run("SELECT pg_current_xact_id()");
        if (random.nextInt(3) == 0) {
          crashes +=
              CrashingFileSystem.survives(
                      random.nextInt(40), () -> Exports.of(db, size).export(path))
                  ? 0
                  : 1;
        } else {
          exportAndCompare(db, dir, size, late, random.nextBoolean() ? change(random, 5) : "");
        }
        Schema.column(late, "COMMIT");
      }
    }
    Exports.of(db).export(path);
    TABLES.forEach(table -> assertCopied(db, dir, table));
    assertThat(Exports.of(db).verify(path).tables())
        .allMatch(table -> table.state() == State.EQUAL);
    assertTidy(dir);
  }

  /** The open transaction may write during the export, which its snapshot must not see. */
  private void exportAndCompare(Schema db, Path dir, String size, Connection late, String meanwhile)
      throws SQLException {
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(db));
        Connection oracle = db.connect()) {
      if (!meanwhile.isEmpty()) {
        Schema.column(late, meanwhile + "; COMMIT; BEGIN");
      }
      for (Report.Table table :
          Exports.of(db, size, "snapshotId=" + snapshot.id())
              .export(CrashingFileSystem.at(dir))
              .tables()) {
        kept += table.parts() - table.movedParts();
        moved += table.movedParts();
      }
      Schema.column(
          oracle,
          "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '"
              + snapshot.id()
              + "'");
      for (String table : TABLES) {
        assertThat(rows(copy(db, dir, table)))
            .as(table)
            .isEqualTo(Schema.column(oracle, Exports.rowsOf(table)).stream().sorted().toList());
      }
    }
  }

  /** Returns one of the first {@code among} changes, at random. */
  private static String change(Random random, int among) {
    return CHANGES
        .get(random.nextInt(among))
        .replace("#", TABLES.get(random.nextInt(TABLES.size())))
        .replace("?", "" + random.nextInt(997));
  }
}
