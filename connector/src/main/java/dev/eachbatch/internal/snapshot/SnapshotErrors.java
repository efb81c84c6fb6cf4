package dev.eachbatch.internal.snapshot;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.PostgresException;

/** The errors that snapshots cause. */
public final class SnapshotErrors {
  private SnapshotErrors() {}

  /** Returns the error for work that needs a snapshot, on a standby that has no safe one. */
  public static EachBatchException noneSafe(Options options) {
    return Errors.unavailable(
        "%s is a standby, and has no snapshot that is safe to share while a transaction that writes is open on its primary. Until that ends, an action can read only one table at one moment. Try again later, or read from the primary.",
        options.endpoint());
  }

  static EachBatchException poolFull(Options options, PostgresException cause) {
    return new EachBatchException(
        Kind.UNAVAILABLE,
        "The connection pool at %s has no room for a snapshot's readers: the snapshot keeps one connection, and no second one came free. Raise the pool's size (PgBouncer's pool_size) above the number of open snapshots, or connect to PostgreSQL itself."
            .formatted(options.endpoint()),
        null,
        cause);
  }

  static EachBatchException oneConnection(Options options) {
    return Errors.configuration(
        "A snapshot keeps one connection to %s and its readers need another, but the CONNECTION LIMIT of the role or the database is 1. Raise it.",
        options.endpoint());
  }

  static PostgresException outdated(String change) {
    return PostgresException.permanent(
        Kind.CHANGED,
        change
            + " while the snapshot was in use, so the snapshot no longer shows its rows. Take a"
            + " new snapshot and read again",
        null);
  }
}
