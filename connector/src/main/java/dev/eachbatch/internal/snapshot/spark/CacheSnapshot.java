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
 * The snapshot from which a cached RDD is filled. Different actions may fill its partitions, yet
 * all must show one moment. So a partly filled cache keeps its snapshot for the next action, and is
 * emptied if none comes soon.
 */
final class CacheSnapshot {
  private static final Duration LINGER = Duration.ofSeconds(3);
  private static final Duration POLL = Duration.ofMillis(10);
  private static final int MOST_POLLS = 1000;

  private final KeptBlocks blocks = new KeptBlocks();
  private final int rdd;
  private final int partitions;
  private final Set<Integer> fillingStages = new HashSet<>();
  private final Set<AsyncSnapshot> filledFrom = new HashSet<>();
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

  /** Returns the snapshot that the cache is being filled from. The caller must release it. */
  synchronized Optional<AsyncSnapshot> retain() {
    return held.map(AsyncSnapshot::retain);
  }

  /** Notes that a stage fills the cache, and returns the snapshots of all rows that it may find. */
  synchronized Set<AsyncSnapshot> fill(SubmittedStage stage, AsyncSnapshot from) {
    if (held.isEmpty() && filled() == 0 && emptiedAt < stage.submitted()) {
      filledFrom.clear();
    }
    from.retain();
    release();
    held = Optional.of(from);
    filledFrom.add(from);
    fillingStages.add(stage.id());
    return Set.copyOf(filledFrom);
  }

  synchronized void stageEnded(int stage) {
    if (fillingStages.remove(stage)) {
      long turn = ++stagesEnded;
      Timer.now(() -> releaseIfIdle(turn, false));
      Future<?> unused = Timer.after(LINGER, () -> releaseIfIdle(turn, true));
    }
  }

  /** Removes the cached partitions. Spark fills them again when the RDD is next used. */
  void empty() {
    remove();
    awaitRemoval();
  }

  synchronized void release() {
    held.ifPresent(AsyncSnapshot::release);
    held = Optional.empty();
  }

  /** Releases a full cache's snapshot, and empties a partial cache that has lingered unused. */
  private void releaseIfIdle(long turn, boolean lingered) {
    synchronized (this) {
      if (held.isEmpty() || turn != stagesEnded || !fillingStages.isEmpty()) {
        return;
      } else if (full()) {
        release();
        return;
      } else if (!lingered) {
        return;
      }
      remove();
    }
    awaitRemoval();
  }

  private synchronized void remove() {
    release();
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
