package dev.eachbatch.internal.throttle;

import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Counts the WAL that one task writes. From version 18 on, PostgreSQL counts it for each backend.
 * Before that, and behind a pooler, it is estimated: what the server wrote during a batch, less
 * what it writes in as much time while the task rests.
 */
final class OwnWal {
  /** How much of the earlier rests still counts after each new one. */
  private static final double MEMORY = 0.9;

  /**
   * One reading of the server's WAL counters.
   *
   * @param lsn where the server's WAL ends
   * @param backend the task's own count, if the server keeps one
   */
  record Reading(long nanos, long lsn, Optional<Backend> backend) {}

  /** The bytes of WAL that a server process has written in its life. */
  record Backend(long pid, long bytes) {}

  private @Nullable Reading last;
  private double restBytes;
  private double restNanos;

  /** Returns the bytes that the task has written since the last reading. */
  long afterBatch(Reading now) {
    Reading before = last;
    last = now;
    if (before == null) {
      return 0;
    }
    if (now.backend().isPresent()
        && now.backend().map(Backend::pid).equals(before.backend().map(Backend::pid))) {
      return Math.max(0, now.backend().get().bytes() - before.backend().orElseThrow().bytes());
    }
    double others = restNanos == 0 ? 0 : restBytes / restNanos * (now.nanos() - before.nanos());
    return (long) Math.max(0, now.lsn() - before.lsn() - others);
  }

  /** Notes that the task has written nothing since the last reading. */
  void afterRest(Reading now) {
    if (last != null) {
      restBytes = restBytes * MEMORY + Math.max(0, now.lsn() - last.lsn());
      restNanos = restNanos * MEMORY + (now.nanos() - last.nanos());
    }
    last = now;
  }
}
