package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.SnapshotSql;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.util.Collection;

/** What a job on a whole database asks of the catalog. */
public final class DatabaseSql {
  /**
   * Each relation outside the system schemas. TimescaleDB's chunks are read through their parents.
   * A ledger may have any name, so it is known by its columns, and its other tables by their
   * foreign key.
   */
  static final String RELATIONS =
      """
      WITH ledgers AS MATERIALIZED (SELECT attrelid FROM pg_attribute
        WHERE attname IN ('table_name', 'work_sql', 'index_where_sql') GROUP BY 1 HAVING count(*) = 3)
      SELECT c.oid, n.nspname, c.relname, format('%%I.%%I', n.nspname, c.relname) AS sql, c.relkind, c.relispopulated,
        pg_table_is_visible(c.oid) AS visible, c.relrowsecurity AND row_security_active(c.oid) AS policed, current_database() AS database,
        c.relname ~ '%s|^eachbatch_commits$' OR c.oid IN (TABLE ledgers) OR c.oid IN (
          SELECT conrelid FROM pg_constraint WHERE confrelid IN (TABLE ledgers) AND confdeltype = 'c') AS own,
        to_json(ARRAY(SELECT inhparent::text FROM pg_inherits WHERE inhrelid = c.oid AND NOT inhdetachpending)) AS parents
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$|_timescaledb_)'
      ORDER BY n.nspname, c.relname"""
          .formatted(StagingTable.NAMES);

  private DatabaseSql() {}

  /**
   * The sources of a generated column are the numbers of the columns that it is computed from, in
   * the table or in any partition.
   */
  static String columns(Collection<Long> tables) {
    return """
        SELECT a.attrelid, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod) AS type,
          to_json(CASE WHEN a.attgenerated = '' THEN '{}' ELSE ARRAY(
            WITH RECURSIVE tree AS (SELECT a.attrelid AS oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
            SELECT DISTINCT own.attnum::text FROM tree
            JOIN pg_attribute g ON g.attrelid = tree.oid AND g.attname = a.attname
            JOIN pg_attrdef d ON d.adrelid = tree.oid AND d.adnum = g.attnum
            CROSS JOIN regexp_matches(d.adbin::text, ':varattno ([0-9]+)', 'g') found
            JOIN pg_attribute s ON s.attrelid = tree.oid AND s.attnum = found[1]::int
            JOIN pg_attribute own ON own.attrelid = a.attrelid AND own.attname = s.attname) END) AS sources,
          NOT (has_schema_privilege(c.relnamespace, 'USAGE') AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')) AS barred
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        WHERE a.attrelid = ANY (%s) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attrelid, a.attnum"""
        .formatted(Quote.array(tables, "oid"));
  }

  /** Returns a row if a connection of ours holds that snapshot. Any role sees the names. */
  public static String holder(String snapshotId) {
    return "SELECT FROM pg_stat_activity WHERE application_name LIKE "
        + Quote.text(SnapshotSql.HOLDER + "% " + snapshotId);
  }
}
