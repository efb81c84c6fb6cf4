package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.options.Option;
import dev.failsafe.RateLimiter;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** Keeps one task to its share of maxRowsPerSecond. It waits between batches, holding nothing. */
public final class RowRateLimiter {
  private final Session session;
  private final @Nullable RateLimiter<Object> limiter;
  private long paidAt = System.nanoTime();

  public RowRateLimiter(Session session, long nanosPerRow) {
    this.session = session;
    this.limiter =
        nanosPerRow == 0 ? null : RateLimiter.smoothBuilder(Duration.ofNanos(nanosPerRow)).build();
  }

  /** An equal share of maxRowsPerSecond among that many tasks. */
  public static RowRateLimiter shared(Session session, int tasks) {
    return new RowRateLimiter(
        session,
        session
            .options()
            .find(Option.MAX_ROWS_PER_SECOND)
            .map(rate -> Math.max(1, tasks * 1_000_000_000L / rate))
            .orElse(0L));
  }

  public void charge(long rows) {
    if (limiter != null && rows > 0) {
      paidAt =
          System.nanoTime()
              + limiter.reservePermits((int) Math.min(rows, Integer.MAX_VALUE)).toNanos();
    }
  }

  /** Waits until what was charged is paid for. */
  public void settle() {
    session.link().pause(Duration.ofNanos(paidAt - System.nanoTime()));
  }
}
