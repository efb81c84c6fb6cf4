package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
import java.util.Collection;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/** A snapshot that is opened on another thread, and closed when its last user is done. */
final class AsyncSnapshot {
  private final Options options;
  private final CompletableFuture<Optional<HeldSnapshot>> snapshot;
  private final Set<Integer> scans = new HashSet<>();
  private boolean shared;
  private int users = 1;

  AsyncSnapshot(Options options, String label) {
    this.options = options;
    this.snapshot =
        CompletableFuture.supplyAsync(() -> HeldSnapshot.open(options, label, false), Timer::now);
  }

  synchronized AsyncSnapshot retain() {
    users++;
    return this;
  }

  synchronized void release() {
    if (--users == 0) {
      CompletableFuture<?> unused =
          snapshot.thenAcceptAsync(held -> held.ifPresent(HeldSnapshot::close), Timer::now);
    }
  }

  /** The id for a task of these scans; or empty, if each may be read by one statement instead. */
  Optional<String> id(SnapshotRequest request, Collection<Integer> scanRdds) {
    Optional<String> id = held().map(HeldSnapshot::id);
    synchronized (this) {
      scans.addAll(scanRdds);
      shared |= request.shared();
      if (id.isEmpty() && shared && (scans.size() > 1 || request.statements() > 1)) {
        throw SnapshotErrors.noneSafe(options);
      }
    }
    return id;
  }

  /** Whether no transaction has ended between the two, or the earlier one never opened. */
  boolean agreesWith(AsyncSnapshot earlier) {
    Optional<String> shows = held().map(HeldSnapshot::shows);
    return equals(earlier)
        || earlier
            .snapshot
            .handle(
                (other, failed) ->
                    failed != null
                        || (shows.isPresent() && shows.equals(other.map(HeldSnapshot::shows))))
            .join();
  }

  private Optional<HeldSnapshot> held() {
    try {
      return snapshot.join();
    } catch (CompletionException e) {
      Throwable cause = requireNonNull(e.getCause());
      String message = "Cannot open a snapshot: " + cause.getMessage();
      throw cause instanceof EachBatchException ours
          ? Errors.reworded(ours, message)
          : new EachBatchException(Kind.INTERNAL, message, null, cause);
    }
  }
}
