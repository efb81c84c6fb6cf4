package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.postgres.connection.Timer;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Future;

/**
 * The snapshot of the first action on a DataFrame whose tables must share one moment. It matters
 * after that action has ended: later actions reuse its shuffles and broadcasts, and
 * toLocalIterator() runs its last stage only then.
 */
final class FirstActionSnapshot {
  /** How long the snapshot stays open for scans that the action has not read. */
  private static final Duration LINGER = Duration.ofSeconds(3);

  private final long execution;
  private final AsyncSnapshot snapshot;
  private final Set<Integer> unreadScans;
  private final Set<Integer> readRdds = new HashSet<>();
  private boolean held = true;

  FirstActionSnapshot(long execution, AsyncSnapshot snapshot, Set<Integer> scans) {
    this.execution = execution;
    this.snapshot = snapshot.retain();
    this.unreadScans = new HashSet<>(scans);
  }

  synchronized void noteRead(long inExecution, int scan, List<Integer> rdds) {
    if (inExecution == execution) {
      unreadScans.remove(scan);
      readRdds.addAll(rdds);
    }
  }

  /** Returns the snapshot if it is still waiting for this scan. The caller must release it. */
  synchronized Optional<AsyncSnapshot> retainFor(int scan) {
    return held && unreadScans.remove(scan) ? Optional.of(snapshot.retain()) : Optional.empty();
  }

  /** Returns the snapshot if the action also read other RDDs, whose rows Spark has then kept. */
  synchronized Optional<AsyncSnapshot> keptBeside(List<Integer> rdds) {
    return rdds.containsAll(readRdds) ? Optional.empty() : Optional.of(snapshot);
  }

  synchronized void ended() {
    Future<?> unused = Timer.after(unreadScans.isEmpty() ? Duration.ZERO : LINGER, this::release);
  }

  private synchronized void release() {
    if (held) {
      held = false;
      snapshot.release();
    }
  }
}
