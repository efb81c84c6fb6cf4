package dev.eachbatch.internal.postgres;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.Options;

/** Words the failures of snapshots. */
public final class Snapshots {
  private Snapshots() {}

  /** For work that one statement cannot do. */
  public static EachBatchException noneSafe(Options options) {
    return new EachBatchException(
        "%s is a standby, and has no snapshot that is safe to share while a transaction that writes is open on its primary. Until that ends, an action can read only one table at one moment. Try again later, or read from the primary."
            .formatted(options.endpoint()));
  }

  static Failure lost(String id, Failure cause) {
    return Failure.permanent(
        "snapshot %s is lost: it was closed, is older than snapshotMaxAge, lost its connection, or"
                .formatted(id)
            + " is on another server. Take a new snapshot and read again",
        cause.getCause());
  }

  static Failure outdated(String change) {
    return Failure.permanent(
        change
            + " while the snapshot was in use, so the snapshot no longer shows its rows. Take a"
            + " new snapshot and read again",
        null);
  }
}
