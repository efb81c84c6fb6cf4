package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import java.util.ArrayDeque;
import java.util.Deque;

/** Times how long WAL has waited to be replayed, since the server's figure may be stale. */
final class LagTimer {
  /** Where the primary's WAL ended at some moment. */
  private record Mark(long nanos, long lsn) {}

  private final Clock clock;
  private final Deque<Mark> unreplayed = new ArrayDeque<>();

  LagTimer(Clock clock) {
    this.clock = clock;
  }

  /**
   * Returns the replica's lag in milliseconds, given the flushed and replayed WAL positions and the
   * server's own figure.
   */
  long millis(long flushed, long replayed, long reported) {
    if (unreplayed.isEmpty() || unreplayed.getLast().lsn() < flushed) {
      unreplayed.add(new Mark(clock.nanos(), flushed));
    }
    unreplayed.removeIf(mark -> mark.lsn() <= replayed);
    return unreplayed.isEmpty()
        ? 0
        : Math.max(reported, clock.since(unreplayed.element().nanos()).toMillis());
  }
}
