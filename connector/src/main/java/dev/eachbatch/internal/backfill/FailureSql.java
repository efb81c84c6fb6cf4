package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;

/** The statements for the rows that a backfill has set aside. Its own row keeps their count. */
record FailureSql(LedgerSql ledger) {
  /** Fails unless the role may set a row aside. */
  String check() {
    return "EXPLAIN INSERT INTO %s DEFAULT VALUES".formatted(table());
  }

  /** It inserts no row if that many are set aside already. */
  String add(
      int partition, long batch, RangeEnd.Boundary key, String error, String state, long most) {
    return """
        WITH counted AS (UPDATE %s SET failed_rows = failed_rows + 1%s AND failed_rows < %d RETURNING name)
        INSERT INTO %s (name, partition, batch, key, error, sql_state) SELECT name, %d, %d, %s, %s, %s FROM counted"""
        .formatted(
            ledger.backfills(),
            ledger.named(),
            most,
            table(),
            partition,
            batch,
            LedgerSql.key(key),
            Quote.text(error),
            Quote.text(state));
  }

  String list() {
    return "SELECT partition, batch, to_json(key) AS key, error, sql_state, %s AS failed_millis FROM %s%s AND mended_at IS NULL ORDER BY partition, batch"
        .formatted(LedgerSql.millis("failed_at"), table(), ledger.named());
  }

  /**
   * Keeps other retries, an amendment and a pause out. Returns the transaction's id, and the
   * backfill's state.
   */
  String lock() {
    return "SELECT pg_current_xact_id(), id, paused FROM %s%s FOR NO KEY UPDATE"
        .formatted(ledger.backfills(), ledger.named());
  }

  /** Returns a row if it is still set aside. */
  String open(int partition, long batch) {
    return "SELECT FROM " + table() + at(partition, batch);
  }

  List<String> mend(int partition, long batch, long changed) {
    return List.of(
        "UPDATE %s SET mended_at = now(), mended_after_amendment = (SELECT amendments FROM %s%s)%s"
            .formatted(table(), ledger.backfills(), ledger.named(), at(partition, batch)),
        "UPDATE %s SET failed_rows = failed_rows - 1, retried_rows = retried_rows + %d%s"
            .formatted(ledger.backfills(), changed, ledger.named()));
  }

  String failAgain(int partition, long batch, String error, String state) {
    return "UPDATE %s SET error = %s, sql_state = %s, failed_at = now()%s"
        .formatted(table(), Quote.text(error), Quote.text(state), at(partition, batch));
  }

  String table() {
    return ledger.sibling("_failures");
  }

  private String at(int partition, long batch) {
    return ledger.at(partition) + " AND batch = " + batch + " AND mended_at IS NULL";
  }
}
