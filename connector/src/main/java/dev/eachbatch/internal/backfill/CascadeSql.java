package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Optional;
import java.util.Set;

/** Finds what else changes along with a table's rows, through foreign keys and triggers. */
final class CascadeSql {
  private CascadeSql() {}

  /**
   * Returns each table that a change cascades to, at any depth, and whether its rows are deleted. A
   * table stands for its partitions and inheritance children. No table is locked.
   *
   * @param assigned the columns that are updated; or empty, if rows are deleted
   */
  static String reached(String table, Optional<Set<String>> assigned) {
    return """
        WITH RECURSIVE reached (oid, assigned, by_key) AS (
          SELECT to_regclass(%s)::oid, %s, false
          UNION
          SELECT next.* FROM reached r, LATERAL (
            SELECT inhrelid, r.assigned, false FROM pg_inherits WHERE inhparent = r.oid
            UNION ALL
            SELECT k.conrelid,
              CASE WHEN r.assigned IS NOT NULL OR k.confdeltype <> 'c' THEN ARRAY(SELECT attname
                FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey) ORDER BY 1) END,
              NOT EXISTS (SELECT FROM pg_constraint up WHERE up.oid = k.conparentid AND up.conrelid <> k.conrelid)
            FROM pg_depend d JOIN pg_constraint k ON k.oid = d.objid
            WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = r.oid AND d.classid = 'pg_constraint'::regclass
              AND k.contype = 'f' AND k.confrelid = r.oid
              AND CASE WHEN r.assigned IS NULL THEN k.confdeltype IN ('c', 'n', 'd')
                ELSE k.confupdtype IN ('c', 'n', 'd') AND EXISTS (SELECT FROM pg_attribute
                  WHERE attrelid = r.oid AND attnum = ANY (k.confkey) AND attname = ANY (r.assigned)) END) next)
        SELECT DISTINCT format('%%s.%%I', c.relnamespace::regnamespace, c.relname) AS name, assigned IS NULL AS deleted
        FROM reached JOIN pg_class c USING (oid) WHERE by_key ORDER BY 1"""
        .formatted(
            Quote.text(table),
            assigned.map(columns -> Quote.array(columns, "name")).orElse("NULL::name[]"));
  }

  /**
   * Returns a row if the table or a partition has a trigger that may alter a row as it is updated.
   */
  static String altersUpdates(long table) {
    return CatalogSql.tree("'" + table + "'::oid")
        + "SELECT FROM tree JOIN pg_trigger ON tgrelid = tree.oid WHERE tgtype & 19 = 19 LIMIT 1";
  }
}
