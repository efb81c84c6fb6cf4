package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;

/** The statements of a backfill that goes through the pages of a table. */
final class SweepSql {
  private SweepSql() {}

  /** Of these leaves: the most pages that one has, and each one's file. */
  static String survey(List<Long> leaves) {
    return """
        SELECT coalesce(max(pg_relation_size(leaf)), 0) / current_setting('block_size')::int AS pages,
          coalesce(jsonb_strip_nulls(jsonb_object_agg(leaf, pg_relation_filenode(leaf)::text)), '{}') AS files
        FROM unnest(%s) leaf"""
        .formatted(Quote.array(leaves, "oid"));
  }

  /** Puts a partition at the start of that range. */
  static String begin(LedgerSql ledger, int partition, Range.Keys range, long rows, String sweep) {
    return "UPDATE %s SET next_key = %s, end_key = %s, done = false, planned_rows = scanned_rows + %d, sweep = %s%s"
        .formatted(
            ledger.partitions(),
            LedgerSql.key(range.from()),
            LedgerSql.key(range.to()),
            rows,
            Quote.text(sweep),
            ledger.at(partition));
  }

  /**
   * Notes that a partition's last pass has ended, and that the driver has yet to look for rows that
   * it missed.
   */
  static String passed(LedgerSql ledger, int partition) {
    return "UPDATE %s SET sweep = sweep || %s%s"
        .formatted(ledger.partitions(), WatchSql.UNCHECKED, ledger.at(partition));
  }

  /** Counts rows that the driver has deleted. */
  static String deleted(LedgerSql ledger, long rows) {
    return "UPDATE %s SET changed_rows = changed_rows + %d%s"
        .formatted(ledger.partitions(), rows, ledger.at(0));
  }

  /**
   * Returns a row if the row at one of these places of a plain table is still there, or was updated
   * and not deleted.
   */
  static String survivor(String table, List<String> places) {
    return "SELECT FROM unnest(%s) given, CAST(substring(given FROM '[(].*[)]') AS tid) place WHERE currtid2(%s, place) <> place OR EXISTS (SELECT FROM %s WHERE ctid = place) LIMIT 1"
        .formatted(Quote.array(places, "text"), Quote.text(table), table);
  }
}
