package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;

/** Gives a backfill other SQL, and keeps a record of the ranges on which the old has run. */
record AmendmentSql(LedgerSql ledger) {
  /**
   * They wait for the running batches, and do nothing unless the backfill still has that id. It
   * gets a new one, which stops the runners of the old SQL.
   */
  List<String> statements(String id, String work, String sql, String where) {
    String same = ledger.named() + " AND id = " + Quote.text(id);
    return List.of(
        "SELECT FROM %s%s ORDER BY partition FOR UPDATE"
            .formatted(ledger.partitions(), ledger.named()),
        "SELECT FROM %s%s FOR NO KEY UPDATE".formatted(ledger.backfills(), ledger.named()),
        """
        INSERT INTO %1$s (name, amendment, partition, from_key, to_key, to_included, work, work_sql, where_sql)
        SELECT name, amendments + 1, partition, CASE WHEN found THEN to_key ELSE start_key END, next_key, done AND end_included, work, work_sql, where_sql
        FROM %2$s b JOIN %3$s p USING (name) LEFT JOIN LATERAL (
          SELECT true AS found, to_key FROM %1$s a WHERE a.name = b.name AND a.partition = p.partition
          ORDER BY amendment DESC LIMIT 1) earlier ON true%4$s"""
            .formatted(table(), ledger.backfills(), ledger.partitions(), same),
        "UPDATE %s SET id = DEFAULT, amendments = amendments + 1, error = NULL, seen_at = NULL, work = %s, work_sql = %s, where_sql = %s%s"
            .formatted(
                ledger.backfills(), Quote.text(work), Quote.text(sql), Quote.text(where), same));
  }

  String table() {
    return ledger.sibling("_amendments");
  }
}
