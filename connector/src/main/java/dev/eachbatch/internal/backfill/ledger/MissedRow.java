package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.TextRow;

/**
 * A row that had changed between a round's read and its batch, and is to be read again.
 *
 * @param number identifies it among its partition's failures
 * @param tries how many batches have missed it
 */
public record MissedRow(long number, RangeEnd.Boundary key, int tries) {
  public static MissedRow of(TextRow row) {
    return new MissedRow(
        row.number("batch"), (RangeEnd.Boundary) row.edge("key"), (int) row.number("tries"));
  }

  /** The range that has only this row's key. */
  public Range.Keys range() {
    return new Range.Keys(key, key.past());
  }
}
