package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.spark.compat.SubmittedStage;
import java.time.Duration;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The snapshot of one pass over an RDD's partitions, outside any SQL query. A pass may take many
 * jobs: toLocalIterator() runs one for each partition, and gives no sign when it is abandoned.
 */
final class RddSnapshot {
  /** How long the snapshot stays open for the next job of the pass. */
  private static final Duration LINGER = Duration.ofMinutes(10);

  private final int partitions;
  private final Set<Integer> readPartitions = new HashSet<>();
  private Optional<Integer> runningJob = Optional.empty();
  private int unread;
  private Future<?> expiry = CompletableFuture.completedFuture(null);
  private @Nullable AsyncSnapshot snapshot;
  private boolean held;

  RddSnapshot(int partitions) {
    this.partitions = partitions;
    this.unread = partitions;
  }

  /** Returns whether a stage that reads this partition continues the pass, or begins another. */
  synchronized boolean continuesWith(SubmittedStage stage, int partition) {
    return stage.partitions() == partitions && !readPartitions.contains(partition);
  }

  /**
   * Adds a stage to the pass, and returns its snapshot. If the pass has released its snapshot, it
   * takes a fresh one, and the rows that it has returned so far count as kept.
   */
  synchronized AsyncSnapshot add(
      SubmittedStage stage, Supplier<AsyncSnapshot> fresh, KeptRows kept) {
    expiry.cancel(false);
    runningJob = Optional.of(stage.job());
    unread -= stage.info().numTasks();
    if (!held) {
      Optional.ofNullable(snapshot).ifPresent(kept::addPermanent);
      snapshot = fresh.get().retain();
      held = true;
    }
    return requireNonNull(snapshot);
  }

  synchronized void noteRead(int job, int partition) {
    if (runningJob.equals(Optional.of(job))) {
      readPartitions.add(partition);
    }
  }

  /** Notes that a job has ended, and returns whether that ends the pass. */
  synchronized boolean jobEnded(int job, boolean failed) {
    if (!runningJob.equals(Optional.of(job))) {
      return false;
    }
    runningJob = Optional.empty();
    boolean over = failed || unread <= 0;
    expiry = Timer.after(over ? Duration.ZERO : LINGER, this::release);
    return over;
  }

  synchronized boolean idle() {
    return runningJob.isEmpty();
  }

  synchronized void release() {
    expiry.cancel(false);
    if (held) {
      held = false;
      requireNonNull(snapshot).release();
    }
  }
}
