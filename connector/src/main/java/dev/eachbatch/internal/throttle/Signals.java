package dev.eachbatch.internal.throttle;

import java.time.Duration;
import java.util.Optional;

/** The health signals, as one task reads them. */
interface Signals {
  /** Returns why the task must wait, if there is a reason now. */
  Optional<String> reason();

  /** Counts the last batch's WAL, unless that has been done. This method never fails. */
  default void countWal() {}

  /**
   * Returns how long the last batch's WAL takes to write at maxWalRate; or zero, if that was
   * returned before.
   */
  default Duration takeWalTime() {
    return Duration.ZERO;
  }

  /** Returns the reason to report, if maxWalRate has held the task back since the last call. */
  default Optional<String> takePace() {
    return Optional.empty();
  }

  /** Notes that the task writes, as one of so many. A task that only reads has no WAL to limit. */
  default void writesAmong(long tasks) {}
}
