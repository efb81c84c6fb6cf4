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

  /** Valid on the server that it came from, until this is closed. */
  public String id() {
    return held.id();
  }

  /**
   * Text to keep. A later read with it as the option {@code changedSince} gives the rows that were
   * inserted or updated since this moment. It stays valid when the snapshot is closed.
   */
  public String token() {
    return token.get();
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

  /** A server that hides its identity still has snapshots, so only who asks for the token fails. */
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
