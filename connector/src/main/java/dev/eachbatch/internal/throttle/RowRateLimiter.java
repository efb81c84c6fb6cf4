package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import java.time.Duration;

/**
 * Keeps one task to its {@link RowRate}, by waiting between batches, when the task holds no lock.
 */
public final class RowRateLimiter {
  private final Clock clock;
  private final long nanosPerRow;
  private long paidAt;

  public RowRateLimiter(RowRate rate, Clock clock) {
    this.clock = clock;
    this.nanosPerRow = rate.nanosPerRow();
    this.paidAt = clock.nanos();
  }

  /** Time that has passed unused earns no credit, so a pause is never followed by a burst. */
  public void charge(long rows) {
    paidAt = Math.max(paidAt, clock.nanos()) + rows * nanosPerRow;
  }

  boolean owes() {
    return paidAt - nanosPerRow > clock.nanos();
  }

  /** Waits until the last row that was charged is due. */
  public void settle() {
    clock.pause(Duration.ofNanos(paidAt - nanosPerRow - clock.nanos()));
  }
}
