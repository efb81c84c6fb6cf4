package dev.eachbatch.internal.backfill.compute;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/**
 * Sizes the rounds of a computed backfill by time, so that a crash loses little work; and by bytes,
 * since the driver holds a round.
 */
public final class RoundSizer {
  /** A round's rows may take about so many bytes, and so may its results. */
  public static final long MOST_BYTES = 64 << 20;

  /** The first round is small, since a function may take seconds for each row. */
  static final long FIRST_ROWS = 16;

  static final long MOST_ROWS = 200_000;
  private static final Duration AIM = Duration.ofSeconds(10);
  private static final int MOST_GROWTH = 32;

  private long rows = FIRST_ROWS;
  private Optional<Duration> fastest = Optional.empty();

  public long rows() {
    return rows;
  }

  /**
   * How long a round should take. That is longer for a function that is slow on however few rows,
   * as a join with a large table is.
   */
  public Duration time() {
    return fastest
        .map(least -> least.multipliedBy(4))
        .filter(time -> time.compareTo(AIM) > 0)
        .orElse(AIM);
  }

  /** Notes a round that has computed that many rows, whose results took that many bytes. */
  public void took(long computed, long bytes, Duration time) {
    if (computed > 0) {
      fastest = Optional.of(Collections.min(List.of(time, fastest.orElse(time))));
      double fitting =
          Math.min(
              (double) time().toNanos() / Math.max(1, time.toNanos()),
              (double) MOST_BYTES / Math.max(1, bytes));
      // A round of a few last rows that was quick says nothing against the size.
      double most = Math.min(MOST_ROWS, Math.max(rows, MOST_GROWTH * computed));
      rows = (long) Math.max(1, Math.min(most, computed * fitting));
    }
  }
}
