package dev.eachbatch.internal.throttle;

import java.time.Duration;
import java.util.Optional;

/** What the server's health means for a task. */
interface Signals {
  /** Why to wait, if there is a reason now. */
  Optional<String> reason();

  /** Counts the last batch's WAL, unless that has been done. It never fails. */
  default void countWal() {}

  /** What the WAL of the last batch takes at maxWalRate; or zero, if that was told before. */
  default Duration takeWalTime() {
    return Duration.ZERO;
  }

  /** The reason, if maxWalRate has held the task back since the last call. */
  default Optional<String> takePace() {
    return Optional.empty();
  }

  /** Notes that the task writes, as one of so many. A task that only reads has no WAL to limit. */
  default void writesAmong(long tasks) {}
}
