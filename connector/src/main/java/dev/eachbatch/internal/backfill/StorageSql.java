package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.Collection;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * Tells a table that still has its rows, perhaps in a new file, from one that was emptied and
 * loaded again.
 */
final class StorageSql {
  private StorageSql() {}

  /**
   * Returns each relation that holds rows of the table, its file, and a digest of its place in the
   * table: its bounds, or an heir's name. None of them is locked.
   */
  static String leaves(long table) {
    return """
        WITH RECURSIVE tree (oid, slot) AS (
          SELECT '%d'::oid, '' COLLATE "C"
          UNION SELECT c.oid, slot || '/' || coalesce(pg_get_expr(c.relpartbound, 0), c.relname)
            FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid)
        SELECT oid, relfilenode AS file, left(md5(slot), 12) AS slot, pg_current_snapshot() AS snapshot
        FROM tree JOIN pg_class USING (oid) WHERE relkind = 'r'"""
        .formatted(table);
  }

  /**
   * Returns its snapshot, if each of these relations still has that file and is still part of a
   * table.
   */
  static String unchanged(long table, List<Long> leaves, List<Long> files) {
    return """
        SELECT pg_current_snapshot() WHERE NOT EXISTS (SELECT FROM unnest(%s, %s) watched (leaf, file)
          WHERE file IS DISTINCT FROM (SELECT relfilenode FROM pg_class WHERE oid = leaf)
            OR leaf <> '%d' AND (SELECT inhparent FROM pg_inherits WHERE inhrelid = leaf LIMIT 1) IS NULL)"""
        .formatted(Quote.array(leaves, "oid"), Quote.array(files, "oid"), table);
  }

  /**
   * Returns whether the first pages of a leaf have a row that was there before its file changed, or
   * NULL if they have no row. VACUUM FULL and CLUSTER keep each row's xmin, and an ALTER TABLE that
   * rewrites gives the rows that of the column which it altered. TRUNCATE does neither.
   *
   * @param old conditions on xmin, such as those from {@link #writtenBy}
   * @param rewritten whether the rows of such an ALTER TABLE count
   */
  static String keptRows(
      Source source, Leaf leaf, long pages, List<String> old, boolean rewritten) {
    String altered =
        "xmin = ANY (ARRAY(SELECT a.xmin FROM pg_attribute a WHERE attrelid = '%d' AND attnum > 0))"
            .formatted(leaf.oid());
    return "SELECT CASE WHEN EXISTS (SELECT FROM (%2$s) sample WHERE %1$s) THEN true WHEN EXISTS (%2$s) THEN false END AS kept"
        .formatted(
            Conditions.any(ListUtils.union(old, rewritten ? List.of(altered) : List.of())),
            new BatchSql(
                    source.unfiltered().needing(List.of("xmin")), null, Select.of(List.of("xmin")))
                .query(new Range.Pages(leaf, 0, pages), BatchSql.NO_LIMIT));
  }

  /** That a row was written by the transaction with this id, or by one that its snapshot showed. */
  static String writtenBy(long transaction, String snapshot) {
    return """
        xmin = '%1$d'::xid8::xid OR pg_visible_in_snapshot(greatest(3,
          pg_snapshot_xmax(%2$s)::text::int8 + age(pg_snapshot_xmax(%2$s)::xid) - age(xmin))::text::xid8, %2$s)"""
        .formatted(transaction, Quote.text(snapshot) + "::pg_snapshot");
  }

  static String counters(Collection<Long> leaves) {
    return "SELECT leaf, pg_stat_get_tuples_inserted(leaf) AS inserted, pg_stat_get_tuples_deleted(leaf) AS deleted, pg_stat_get_tuples_updated(leaf) AS updated FROM unnest(%s) leaf"
        .formatted(Quote.array(leaves, "oid"));
  }
}
