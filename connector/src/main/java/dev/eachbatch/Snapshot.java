package dev.eachbatch;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ChangeToken;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import java.util.function.Supplier;

/** One moment of a database. Reads see it through {@code option("snapshotId", snapshot.id())}. */
public final class Snapshot implements AutoCloseable {
  private final HeldSnapshot held;

  private final Supplier<String> token;

  Snapshot(HeldSnapshot held, Options options) {
    this.held = held;
    this.token = tokenOf(options.with(Option.SNAPSHOT_ID, held.id()));
  }

  /** Returns the snapshot's id, which is valid on its own server until the snapshot is closed. */
  public String id() {
    return held.id();
  }

  /**
   * Returns text to store. Pass it to a later read as the option {@code changedSince}, to get the
   * rows inserted or updated since this snapshot. It stays valid after the snapshot is closed.
   */
  public String token() {
    return token.get();
  }

  /** Releases the snapshot. Reads that still use it fail. */
  @Override
  public void close() {
    held.close();
  }

  @Override
  public String toString() {
    return "snapshot " + id();
  }

  /**
   * Defers a failure to {@link #token}, as a server that hides its identity still has snapshots.
   */
  private static Supplier<String> tokenOf(Options options) {
    try {
      String text = ChangeToken.of(options).text();
      return () -> text;
    } catch (EachBatchException e) {
      return () -> {
        throw e;
      };
    }
  }
}
