package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.copy.selection.ListedRelation;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Collection;

/** The queries of {@link Stamps}. */
final class StampSql {
  private StampSql() {}

  /**
   * Digests a text with each table's catalog rows. Any ALTER gives one of them a new xmin, or
   * changes a type. It leaves out a table that has children, or whose values depend on the time
   * zone or on other objects' names.
   */
  static String stamps(Collection<Long> tables, String text) {
    return """
        SELECT c.oid, left(encode(sha256(textsend(concat_ws(' ', %s, c.oid, c.xmin, c.relfilenode, used.types,
          ARRAY(SELECT (xmin, format_type(atttypid, atttypmod))::text FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
          ARRAY(SELECT (indexrelid, xmin)::text FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid)))),
          'hex'), 16) AS stamp
        FROM pg_class c JOIN (
          SELECT relation, string_agg((attname, definition, labels)::text, ' ' ORDER BY attname) AS types
          FROM (%s) columns GROUP BY relation HAVING NOT bool_or(names OR zoned)) used ON used.relation = c.oid
        WHERE c.relkind = 'r' AND NOT c.relhassubclass"""
        .formatted(Quote.text(text), FingerprintSql.columns(tables));
  }

  /**
   * Selects a table's oid if it has so many rows, all older than the horizon. A table that has
   * grown past a size is not scanned. The functions see the present catalog, under the scan's lock,
   * so DDL since the snapshot cannot make other rows pass for the table's.
   */
  static String unchanged(ListedRelation table, long rows, long horizon, long mostBytes) {
    return """
        SELECT oid FROM pg_class WHERE oid = '%1$d' AND CASE
          WHEN oid = to_regclass(%2$s) AND relfilenode = pg_relation_filenode(oid)
            AND NOT row_security_active(oid) AND pg_relation_size(oid) <= %3$d
          THEN (SELECT count(*) = %4$d AND count(*) FILTER (WHERE tableoid <> '%1$d' OR %5$s) = 0 FROM ONLY %6$s) END"""
        .formatted(
            table.oid(),
            Quote.text(table.sql()),
            mostBytes,
            rows,
            ChangeScanSql.written(horizon),
            table.sql());
  }
}
