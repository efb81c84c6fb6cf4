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

/**
 * A reference-counted snapshot. It opens and closes on another thread, so as to block no listener.
 */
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
      var unused =
          snapshot.thenAcceptAsync(held -> held.ifPresent(HeldSnapshot::close), Timer::now);
    }
  }

  /**
   * Waits for the snapshot's id. The result is empty if a standby has no safe snapshot, and one
   * statement for each scan gives the consistency that was asked for.
   */
  Optional<String> id(SnapshotClaim claim, Collection<Integer> scanRdds) {
    Optional<String> id = await().map(HeldSnapshot::id);
    synchronized (this) {
      scans.addAll(scanRdds);
      shared |= claim.shared();
      if (id.isEmpty() && shared && (scans.size() > 1 || claim.statements() > 1)) {
        throw SnapshotErrors.noneSafe(options);
      }
    }
    return id;
  }

  /** Returns whether no transaction has ended between the two, or the earlier one never opened. */
  boolean agreesWith(AsyncSnapshot earlier) {
    Optional<String> own = await().map(HeldSnapshot::visibility);
    var same =
        earlier.snapshot.thenApply(
            other -> own.isPresent() && own.equals(other.map(HeldSnapshot::visibility)));
    return equals(earlier) || same.exceptionally(neverOpened -> true).join();
  }

  private Optional<HeldSnapshot> await() {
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
