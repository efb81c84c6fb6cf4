package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.sql.Quote;

/**
 * The statements for the rows that a backfill has set aside. The backfill's own row keeps their
 * count.
 */
public record FailureSql(LedgerSql ledger) {
  /** Fails unless the role may set a row aside. */
  String check() {
    return "EXPLAIN INSERT INTO %s DEFAULT VALUES".formatted(table());
  }

  /**
   * Sets a row aside in the partition's running batch. No row is inserted if {@code most} are set
   * aside already.
   */
  public String add(
      LedgerPartition partition, RangeEnd.Boundary key, PostgresException error, long most) {
    return """
        WITH counted AS (UPDATE %s SET failed_rows = failed_rows + 1%s AND failed_rows < %d RETURNING name)
        INSERT INTO %s (name, partition, batch, key, error, sql_state) SELECT name, %d, %d, %s, %s, %s FROM counted"""
        .formatted(
            ledger.backfills(),
            ledger.named(),
            most,
            table(),
            partition.number(),
            partition.batches() + 1,
            LedgerSql.key(key),
            Quote.text("" + error.getMessage()),
            Quote.text(error.state()));
  }

  String list(String failures) {
    return "SELECT partition, batch, to_json(key) AS key, error, sql_state, %s AS failed_millis FROM %s f%s AND mended_at IS NULL AND tries IS NULL ORDER BY partition, abs(batch)"
        .formatted(LedgerSql.millis("failed_at"), failures, ledger.named());
  }

  /** Returns a row if the failure is still set aside. */
  public String open(Failure failure) {
    return "SELECT FROM " + table() + where(failure);
  }

  /** Strikes a failure off, and counts the rows that its retry has changed. */
  public String mend(Failure failure, long changed) {
    return "WITH mended AS (UPDATE %1$s SET mended_at = now(), mended_after_amendment = (SELECT amendments FROM %2$s%3$s)%4$s RETURNING 1) UPDATE %2$s SET failed_rows = failed_rows - 1, retried_rows = retried_rows + %5$d FROM mended%3$s"
        .formatted(table(), ledger.backfills(), ledger.named(), where(failure), changed);
  }

  public String failAgain(Failure failure, String error, String state) {
    return "UPDATE %s SET error = %s, sql_state = %s, failed_at = now()%s"
        .formatted(table(), Quote.text(error), Quote.text(state), where(failure));
  }

  private String table() {
    return ledger.name(LedgerLayout.LedgerTable.FAILURES);
  }

  private String where(Failure failure) {
    return ledger.partition(failure.partition()).where()
        + " AND batch = "
        + failure.batch()
        + " AND mended_at IS NULL";
  }
}
