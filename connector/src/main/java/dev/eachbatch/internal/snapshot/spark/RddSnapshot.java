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
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One pass over an RDD's partitions, outside any SQL execution. It may take many jobs:
 * toLocalIterator() runs one for each partition, and says nothing when it is abandoned.
 */
final class RddSnapshot {
  /** How long the snapshot waits for the pass's next job. */
  private static final Duration LINGER = Duration.ofMinutes(10);

  private final int partitions;
  private final Set<Integer> read = new HashSet<>();
  private Optional<Integer> job = Optional.empty();
  private int unread;
  private Future<?> expiry = CompletableFuture.completedFuture(null);
  private @Nullable AsyncSnapshot moment;
  private boolean held;

  RddSnapshot(int partitions) {
    this.partitions = partitions;
    this.unread = partitions;
  }

  /** Whether a stage that reads this partition is its next, and not the first of another pass. */
  synchronized boolean goesOnWith(SubmittedStage stage, int partition) {
    return stage.partitions() == partitions && !read.contains(partition);
  }

  /**
   * Returns the stage's moment. If the pass has let go of its snapshot, it takes a fresh one, and
   * gives the earlier one to be compared with that.
   */
  synchronized AsyncSnapshot add(
      SubmittedStage stage, Supplier<AsyncSnapshot> fresh, Consumer<AsyncSnapshot> earlier) {
    expiry.cancel(false);
    job = Optional.of(stage.job());
    unread -= stage.info().numTasks();
    if (!held) {
      Optional.ofNullable(moment).ifPresent(earlier);
      moment = fresh.get().retain();
      held = true;
    }
    return requireNonNull(moment);
  }

  synchronized void reads(int jobId, int partition) {
    if (job.equals(Optional.of(jobId))) {
      read.add(partition);
    }
  }

  /** Takes note that a job has ended. Returns whether the pass is over. */
  synchronized boolean ended(int jobId, boolean failed) {
    if (!job.equals(Optional.of(jobId))) {
      return false;
    }
    job = Optional.empty();
    boolean over = failed || unread <= 0;
    expiry = Timer.after(over ? Duration.ZERO : LINGER, this::close);
    return over;
  }

  synchronized boolean idle() {
    return job.isEmpty();
  }

  synchronized void close() {
    expiry.cancel(false);
    if (held) {
      held = false;
      requireNonNull(moment).release();
    }
  }
}
