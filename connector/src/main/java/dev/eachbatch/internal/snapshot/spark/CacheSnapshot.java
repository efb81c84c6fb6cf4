package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.spark.compat.KeptBlocks;
import dev.eachbatch.internal.spark.compat.SubmittedStage;
import java.time.Duration;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;

/**
 * A cached RDD that a scan feeds. Its partitions may be filled by different actions, and must all
 * show one moment. So while it is partly filled it keeps its snapshot for the next action; if none
 * comes soon, it is emptied.
 */
final class CacheSnapshot {
  private static final Duration LINGER = Duration.ofSeconds(3);
  private static final Duration POLL = Duration.ofMillis(10);
  private static final int MOST_POLLS = 1000;

  private final KeptBlocks blocks = new KeptBlocks();
  private final int rdd;
  private final int partitions;
  private final Set<Integer> fillingStages = new HashSet<>();
  private final Set<AsyncSnapshot> shown = new HashSet<>();
  private Optional<AsyncSnapshot> held = Optional.empty();
  private long emptiedAt = Long.MIN_VALUE;
  private long stagesEnded;

  CacheSnapshot(int rdd, int partitions) {
    this.rdd = rdd;
    this.partitions = partitions;
  }

  boolean full() {
    return filled() == partitions;
  }

  synchronized boolean held() {
    return held.isPresent();
  }

  /** The moment that it is being filled from, for the caller to release. */
  synchronized Optional<AsyncSnapshot> retain() {
    return held.map(AsyncSnapshot::retain);
  }

  /** Returns the moments of all the partitions that the stage may find in it. */
  synchronized Set<AsyncSnapshot> fill(SubmittedStage stage, AsyncSnapshot from) {
    if (held.isEmpty() && filled() == 0 && emptiedAt < stage.submitted()) {
      shown.clear();
    }
    from.retain();
    letGo();
    held = Optional.of(from);
    shown.add(from);
    fillingStages.add(stage.id());
    return Set.copyOf(shown);
  }

  synchronized void ended(int stage) {
    if (fillingStages.remove(stage)) {
      long turn = ++stagesEnded;
      Timer.now(() -> settle(turn, false));
      Future<?> unused = Timer.after(LINGER, () -> settle(turn, true));
    }
  }

  /** Spark fills it anew when it is next used. */
  void empty() {
    remove();
    awaitRemoval();
  }

  synchronized void letGo() {
    held.ifPresent(AsyncSnapshot::release);
    held = Optional.empty();
  }

  private void settle(long turn, boolean late) {
    synchronized (this) {
      if (held.isEmpty() || turn != stagesEnded || !fillingStages.isEmpty()) {
        return;
      } else if (full()) {
        letGo();
        return;
      } else if (!late) {
        return;
      }
      remove();
    }
    awaitRemoval();
  }

  private synchronized void remove() {
    letGo();
    emptiedAt = Long.MAX_VALUE;
    blocks.uncache(rdd, partitions);
  }

  private void awaitRemoval() {
    for (int poll = 0; poll < MOST_POLLS && filled() > 0; poll++) {
      LockSupport.parkNanos(POLL.toNanos());
    }
    synchronized (this) {
      emptiedAt = System.currentTimeMillis();
    }
  }

  private int filled() {
    return blocks.cached(rdd, partitions);
  }
}
