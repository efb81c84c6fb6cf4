package dev.eachbatch;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ChangeToken;
import dev.eachbatch.internal.snapshot.HeldSnapshot;

/** One moment of a database. Reads see it through {@code option("snapshotId", snapshot.id())}. */
public final class Snapshot implements AutoCloseable {
  private final HeldSnapshot held;

  private final String token;

  Snapshot(HeldSnapshot held, Options options) {
    this.held = held;
    try {
      this.token = ChangeToken.of(options.with(Option.SNAPSHOT_ID, held.id())).text();
    } catch (EachBatchException e) {
      held.close();
      throw e;
    }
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
    return token;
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
}
