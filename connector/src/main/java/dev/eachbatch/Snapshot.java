package dev.eachbatch;

import dev.eachbatch.internal.snapshot.HeldSnapshot;

/** One moment of a database. Reads see it through {@code option("snapshotId", snapshot.id())}. */
public final class Snapshot implements AutoCloseable {
  private final HeldSnapshot held;

  Snapshot(HeldSnapshot held) {
    this.held = held;
  }

  /** Valid on the server that it came from, until this is closed. */
  public String id() {
    return held.id();
  }

  /** Releases it. Reads that still use it fail. */
  @Override
  public void close() {
    held.close();
  }

  @Override
  public String toString() {
    return "snapshot " + id();
  }
}
