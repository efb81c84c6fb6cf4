package dev.eachbatch.internal.common;

import java.time.Duration;

/** A source of time for code that sizes or paces work, so that tests can supply their own. */
public interface Clock {
  /** Returns the time as {@link System#nanoTime} does. */
  long nanos();

  /** Waits, or fails if the work is cancelled meanwhile. */
  void pause(Duration duration);

  default Duration since(long start) {
    return Duration.ofNanos(nanos() - start);
  }
}
