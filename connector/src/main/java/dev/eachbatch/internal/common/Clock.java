package dev.eachbatch.internal.common;

import java.time.Duration;

/** The passing of time, for whatever sizes or paces work. */
public interface Clock {
  /** As {@link System#nanoTime}. */
  long nanos();

  /** Waits, or fails if the work is cancelled meanwhile. */
  void pause(Duration duration);

  default Duration since(long start) {
    return Duration.ofNanos(nanos() - start);
  }
}
