package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.connection.Transaction;
import java.io.Serializable;
import java.util.List;
import java.util.Map;

/** The statements that send one batch of rows. */
sealed interface BatchSink extends Serializable permits CopySink, ArraySink {
  /**
   * What a batch has done.
   *
   * @param changed how many stored rows it has changed
   * @param matches how many stored rows each row's key has found, if they were counted
   */
  record Outcome(long changed, Map<PendingRow, Long> matches) {}

  /** Returns about how much memory a batch's rows may take. */
  long mostBytes();

  /** Sends rows. If a search has found them in this scope, it counts those that are still there. */
  Outcome send(
      Transaction transaction,
      WriteSpec spec,
      Scope scope,
      List<PendingRow> rows,
      boolean searched);
}
