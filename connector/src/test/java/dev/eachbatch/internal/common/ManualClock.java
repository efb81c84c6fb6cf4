package dev.eachbatch.internal.common;

import java.time.Duration;

/** A clock that moves only when it is asked to wait. */
public final class ManualClock implements Clock {
  /** The start is negative, as System.nanoTime may be. */
  private static final long START = -5_000_000_000L;

  private long nanos = START;

  @Override
  public long nanos() {
    return nanos;
  }

  @Override
  public void pause(Duration duration) {
    nanos += Math.max(0, duration.toNanos());
  }

  public long millis() {
    return since(START).toMillis();
  }
}
