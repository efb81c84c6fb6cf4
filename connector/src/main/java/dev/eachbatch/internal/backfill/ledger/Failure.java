package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.time.Instant;
import java.util.regex.Pattern;

/**
 * A row that a backfill has set aside. It is identified by the partition and the batch that passed
 * it, or by the number that it had as a {@link MissedRow}.
 */
public record Failure(
    int partition, long batch, RangeEnd.Boundary key, String error, String sqlState, Instant time) {
  /**
   * The SQLSTATEs that one row can cause: a bad value, a broken constraint, an index entry too
   * large, or a function's RAISE.
   */
  private static final Pattern OF_A_ROW = Pattern.compile("(21|22|23|27|44|P0)...|54000");

  public static boolean ofOneRow(PostgresException failure) {
    return OF_A_ROW.matcher(failure.state()).matches();
  }

  static Failure of(TextRow row) {
    return new Failure(
        (int) row.number("partition"),
        row.number("batch"),
        (RangeEnd.Boundary) row.edge("key"),
        row.text("error"),
        row.text("sql_state"),
        Instant.ofEpochMilli(row.number("failed_millis")));
  }
}
