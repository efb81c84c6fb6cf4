package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.postgres.connection.Timer;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Future;

/**
 * The first action on a DataFrame whose tables must share a moment. Whatever runs it later reuses
 * its shuffles and broadcasts; and toLocalIterator() reads its last stage only after it has ended.
 */
final class FirstActionSnapshot {
  /** How long the snapshot waits for scans that the action has left unread. */
  private static final Duration LINGER = Duration.ofSeconds(3);

  private final long execution;
  private final AsyncSnapshot moment;
  private final Set<Integer> unread;
  private final Set<Integer> readRdds = new HashSet<>();
  private boolean held = true;

  FirstActionSnapshot(long execution, AsyncSnapshot moment, Set<Integer> scans) {
    this.execution = execution;
    this.moment = moment.retain();
    this.unread = new HashSet<>(scans);
  }

  synchronized void reads(long inExecution, int scan, List<Integer> rdds) {
    if (inExecution == execution) {
      unread.remove(scan);
      readRdds.addAll(rdds);
    }
  }

  /** Its moment, for the caller to release, if that is still held for this scan. */
  synchronized Optional<AsyncSnapshot> retainFor(int scan) {
    return Optional.of(moment)
        .filter(unused -> held && unread.remove(scan))
        .map(AsyncSnapshot::retain);
  }

  /** Its moment, if it read anything but these RDDs, which Spark has then kept. */
  synchronized Optional<AsyncSnapshot> keptBeside(List<Integer> rdds) {
    return Optional.of(moment).filter(unused -> !rdds.containsAll(readRdds));
  }

  synchronized void ended() {
    Future<?> unused = Timer.after(unread.isEmpty() ? Duration.ZERO : LINGER, this::letGo);
  }

  private synchronized void letGo() {
    if (held) {
      held = false;
      moment.release();
    }
  }
}
