package dev.eachbatch.it.archive;

import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.KeyShape;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;
import org.apache.commons.collections4.CollectionUtils;
import org.apache.commons.collections4.ListUtils;

/**
 * An application that edits the rows of a {@link KeyShape}'s table while they are archived, and
 * knows the last version of each.
 */
public final class ArchivedRows {
  /** Every tenth row stays in the table. */
  public static final String WHERE = "n % 10 > 0";

  private final Schema db;
  private final int rows;
  private final Map<Integer, String> edited = new ConcurrentHashMap<>();

  public ArchivedRows(Schema db, int rows) {
    this.db = db;
    this.rows = rows;
  }

  public Background edits(boolean moves) {
    return new Background(
        db,
        (connection, random) -> {
          int n = 1 + random.nextInt(rows);
          Schema.column(
                  connection,
                  "UPDATE t SET body = body + 1, day = (day + %d) %% %d WHERE n = %d RETURNING concat_ws(' | ', n, day, body)"
                      .formatted(moves && random.nextInt(4) == 0 ? 3 : 0, KeyShape.DAYS, n))
              .forEach(row -> edited.put(n, row));
          LockSupport.parkNanos(Duration.ofMillis(2).toNanos());
        });
  }

  /** Asserts that each row is in the table or in the folder, once, in its last version. */
  public void assertEachOnce(String dir) {
    List<String> archived = Sparks.lines(spark().read().parquet(dir).select("n", "day", "body"));
    assertThat(archived).noneMatch(row -> row.matches("\\d*0 \\|.*"));
    Collection<String> found =
        ListUtils.union(archived, db.column("SELECT concat_ws(' | ', n, day, body) FROM t"));
    List<String> expected =
        IntStream.rangeClosed(1, rows)
            .mapToObj(n -> edited.getOrDefault(n, n + " | " + n % KeyShape.DAYS + " | " + n))
            .toList();
    assertThat(CollectionUtils.subtract(expected, found)).as("rows that are lost").isEmpty();
    assertThat(CollectionUtils.subtract(found, expected))
        .as("rows that are stale, or there twice")
        .isEmpty();
    assertThat(db.number("SELECT count(*) FROM eachbatch_backfills_moves")).isZero();
  }

  /**
   * Runs an archive until that many runs have been cut off from the folder, and then to its end.
   * Each run stops after a few batches, so a cut may also leave a file of which only some rows are
   * deleted.
   *
   * @param survives runs work until it has made that many changes to the folder
   */
  public void archiveWithKills(
      Backfill archive, String dir, int kills, BiPredicate<Integer, Runnable> survives)
      throws Exception {
    Random random = new Random(kills);
    int killed = 0;
    try (Background unused = edits(false)) {
      while (killed < kills) {
        Backfill some = archive.maxBatches(1 + random.nextInt(4));
        killed += survives.test(random.nextInt(10), some::run) ? 0 : 1;
        assertThat(archive.status().percent())
            .as("there is work left for the next kill")
            .isLessThan(100);
      }
      assertThat(archive.status().rows()).isPositive();
      archive.tune(Map.of("batchRows", "5000"));
      archive.run();
    }
    assertThat(archive.retryFailures().done()).isTrue();
    assertEachOnce(dir);
    assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(rows / 10);
  }
}
