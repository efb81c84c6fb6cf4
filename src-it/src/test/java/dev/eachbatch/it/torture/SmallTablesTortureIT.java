package dev.eachbatch.it.torture;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.PgBouncer;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Seeds;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Refreshes an export of small tables, most of which rest, and so are proved unchanged together.
 * Changes come before the snapshot, commit late, or race with the refresh, which goes to the
 * primary, a standby or a pooler. The oracle is the server's own answer under the snapshot.
 */
class SmallTablesTortureIT {
  private static final int TABLES = 6;
  private static final int ROUNDS = 24;

  /** Each # is one table, and each @ another. */
  private static final List<String> WRITES =
      List.of(
          "UPDATE # SET v = v + 1 WHERE n = (SELECT min(n) FROM #)",
          "SAVEPOINT s; UPDATE # SET v = v + 1; RELEASE s",
          "DELETE FROM # WHERE ctid = (SELECT max(ctid) FROM #)",
          "DELETE FROM # WHERE ctid = (SELECT min(ctid) FROM #); INSERT INTO # (n, v) VALUES (99, 0)");

  private static final List<String> MIGRATIONS =
      List.of(
          "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE #; TRUNCATE #; INSERT INTO # (n, v) SELECT n, v + 1 FROM kept",
          "ALTER TABLE # ALTER v TYPE int USING v + 1",
          "ALTER TABLE # RENAME v TO x; ALTER TABLE # RENAME n TO v; ALTER TABLE # RENAME x TO n",
          "ALTER TABLE # DROP v, ADD v int DEFAULT 5",
          "ALTER TABLE # RENAME TO x; ALTER TABLE @ RENAME TO #; ALTER TABLE x RENAME TO @");

  @TempDir Path directory;

  private Cluster primary;
  private Cluster standby;
  private int right;
  private int refused;

  @Test
  void everyRefreshIsRightOrNamesItsCause() throws Exception {
    PgBouncer.assumeInstalled();
    try (Cluster first = new Cluster(directory.resolve("primary"));
        Cluster second = first.standby(directory.resolve("standby"));
        PgBouncer pooler = new PgBouncer(first, directory, 8)) {
      primary = first;
      standby = second;
      try (Connection connection = DriverManager.getConnection(standby.url())) {
        Schema.column(connection, "ALTER SYSTEM SET hot_standby_feedback = on");
        Schema.column(connection, "ALTER SYSTEM SET max_standby_streaming_delay = '20s'");
        Schema.column(connection, "SELECT pg_reload_conf()");
      }
      for (long seed : Seeds.of(3, 1)) {
        try (Schema db = new Schema(primary.url())) {
          runCase(db, List.of(primary.url(), standby.url(), pooler.url()), new Random(seed));
        } catch (AssertionError | Exception e) {
          throw new AssertionError("Replay with -Dit.test=SmallTablesTortureIT -Dseed=" + seed, e);
        }
      }
    }
    System.out.printf("Torture of small tables: %d right, %d refused%n", right, refused);
    assertThat(right).isGreaterThan(refused);
  }

  private void runCase(Schema db, List<String> servers, Random random) throws SQLException {
    for (int table = 0; table < TABLES; table++) {
      db.run("CREATE TABLE t%d AS SELECT generate_series(1, 9) AS n, %1$d AS v".formatted(table));
    }
    for (int round = 0; round < ROUNDS; round++) {
      String url = servers.get(round * servers.size() / ROUNDS);
      db.run("BEGIN; " + change(random) + "; COMMIT");
      Snapshot snapshot;
      try (Connection late = db.connect()) {
        // A standby has no snapshot to share while a transaction writes.
        Schema.column(late, "BEGIN; " + (url.equals(standby.url()) ? "" : one(WRITES, random)));
        primary.awaitReplay(standby);
        snapshot = EachBatch.snapshot(spark(), Map.of("url", url));
        Schema.column(late, "COMMIT");
      }
      try (snapshot) {
        refresh(db, url, snapshot, random);
      }
    }
  }

  private void refresh(Schema db, String url, Snapshot snapshot, Random random)
      throws SQLException {
    List<String> expected = rows(db, url, snapshot);
    Path dir = directory.resolve(db.name());
    String racing = random.nextBoolean() ? change(random) : "";
    CompletableFuture<Void> raced =
        CompletableFuture.runAsync(
            () -> db.run("BEGIN; " + racing + "; SELECT pg_sleep(0.02); COMMIT"),
            CompletableFuture.delayedExecutor(random.nextInt(60), TimeUnit.MILLISECONDS));
    Throwable thrown =
        catchThrowable(
            () ->
                Exports.of(db, "url=" + url, "snapshotId=" + snapshot.id()).export(dir.toString()));
    raced.join();
    if (thrown == null) {
      right++;
      assertThat(
              lines(
                  Exports.copy(db, dir, "t*")
                      .selectExpr("regexp_extract(input_file_name(), '[.]t(.)/')", "n", "v")))
          .as("with " + racing)
          .containsExactlyInAnyOrderElementsOf(expected);
      return;
    }
    refused++;
    EachBatchException error = ExceptionUtils.throwableOfType(thrown, EachBatchException.class);
    if (error == null
        || error.kind() != EachBatchException.Kind.CHANGED
        || !racing.matches(".*(ALTER|TRUNCATE).*")) {
      throw new AssertionError("with " + racing, thrown);
    }
  }

  private static List<String> rows(Schema db, String url, Snapshot snapshot) throws SQLException {
    try (Connection oracle = DriverManager.getConnection(url + "&prepareThreshold=0")) {
      Schema.column(
          oracle,
          "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '%s'"
              .formatted(snapshot.id()));
      List<String> rows =
          Schema.column(
              oracle,
              IntStream.range(0, TABLES)
                  .mapToObj(
                      table ->
                          "SELECT format('%d | %%s | %%s', n, v) FROM %s.t%1$d"
                              .formatted(table, db.name()))
                  .collect(joining(" UNION ALL ")));
      Schema.column(oracle, "COMMIT");
      return rows;
    }
  }

  private static String change(Random random) {
    return one(random.nextInt(3) == 0 ? WRITES : MIGRATIONS, random);
  }

  private static String one(List<String> changes, Random random) {
    int table = random.nextInt(TABLES);
    return changes
        .get(random.nextInt(changes.size()))
        .replace("#", "t" + table)
        .replace("@", "t" + (table + 1) % TABLES);
  }
}
