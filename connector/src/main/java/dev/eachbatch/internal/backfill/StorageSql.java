package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.Watch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.List;

/**
 * The queries that tell a table which still has its rows, perhaps in a new file, from one that was
 * emptied and loaded again.
 */
final class StorageSql {
  /** Fewer rows than this are often all updated between two batches. */
  private static final int TELLING_ROWS = 16;

  private StorageSql() {}

  /**
   * Returns each relation that holds rows of the table, as {@link Watch.WatchedLeaf#of} reads it.
   * None of them is locked.
   */
  static String leaves(long table) {
    return CatalogSql.tree("'" + table + "'::oid")
        + """
        SELECT oid, relfilenode AS file, relpersistence = 'p' AS logged, pg_current_snapshot() AS snapshot,
          left(md5(coalesce((SELECT string_agg(pg_get_expr(c.relpartbound, 0), '/' ORDER BY place)
            FROM pg_partition_ancestors(tree.oid) WITH ORDINALITY a (oid, place) JOIN pg_class c USING (oid)), relname)), 12) AS slot,
          pg_stat_get_tuples_inserted(oid) AS inserted, pg_stat_get_tuples_deleted(oid) AS deleted, pg_stat_get_tuples_updated(oid) AS updated
        FROM tree JOIN pg_class USING (oid) WHERE relkind = 'r'""";
  }

  /** Returns its snapshot, if each watched leaf still has its file and is still part of a table. */
  static String unchanged(Watch watch) {
    List<Watch.WatchedLeaf> present =
        watch.leaves().stream().filter(leaf -> leaf.file() != 0).toList();
    return """
        SELECT pg_current_snapshot() WHERE NOT EXISTS (SELECT FROM unnest(%s, %s) watched (leaf, file)
          WHERE file IS DISTINCT FROM (SELECT relfilenode FROM pg_class WHERE oid = leaf)
            OR leaf <> '%d' AND (SELECT inhparent FROM pg_inherits WHERE inhrelid = leaf LIMIT 1) IS NULL)"""
        .formatted(
            Quote.array(present.stream().map(Watch.WatchedLeaf::oid).toList(), "oid"),
            Quote.array(present.stream().map(Watch.WatchedLeaf::file).toList(), "oid"),
            watch.table());
  }

  /**
   * Returns a row if the first rows of a range have all been written anew, so that none meets a
   * condition on xmin.
   */
  static String rewritten(WalkSql walk, Range.Keys range, List<String> old) {
    return "SELECT FROM (%s) sample HAVING count(*) >= %d AND NOT bool_or(%s)"
        .formatted(walk.rows(range, 4 * TELLING_ROWS, ", xmin"), TELLING_ROWS, Conditions.any(old));
  }

  /**
   * Returns whether the first pages of a leaf have a row that meets one of these conditions on
   * xmin, or NULL if they have no row. VACUUM FULL and CLUSTER keep each row's xmin, and a reload
   * does not.
   */
  static String keptRows(Source source, Leaf leaf, long pages, List<String> old) {
    String sample =
        new BatchSql(source.unfiltered().needing(List.of("xmin")), null, Select.of(List.of("xmin")))
            .query(new Range.Pages(leaf, 0, pages), BatchSql.NO_LIMIT);
    return "SELECT CASE WHEN EXISTS (SELECT FROM (%2$s) sample WHERE %1$s) THEN true WHEN EXISTS (%2$s) THEN false END AS kept"
        .formatted(Conditions.any(old), sample);
  }

  /**
   * A condition that a row was written by an ALTER TABLE, which gives rewritten rows the xmin of
   * the column that it alters.
   */
  static String writtenByAlter(long leaf) {
    return "xmin = ANY (ARRAY(SELECT a.xmin FROM pg_attribute a WHERE attrelid = '%d' AND attnum > 0))"
        .formatted(leaf);
  }

  /** Conditions that a row was written by the partition's last batch, or before it. */
  static List<String> writtenByLastBatch(LedgerPartition partition) {
    return partition.lastSnapshot().stream()
        .map(
            snapshot ->
                "xmin = '%d'::xid8::xid OR %s"
                    .formatted(partition.lastTransaction(), writtenBefore(snapshot)))
        .toList();
  }

  /**
   * A condition that a row was written by a transaction which the snapshot shows. Ages give xmin
   * its epoch.
   */
  static String writtenBefore(String snapshot) {
    return "pg_visible_in_snapshot(greatest(3, pg_snapshot_xmax(%1$s)::text::int8 + age(pg_snapshot_xmax(%1$s)::xid) - age(xmin))::text::xid8, %1$s)"
        .formatted(Quote.text(snapshot) + "::pg_snapshot");
  }
}
