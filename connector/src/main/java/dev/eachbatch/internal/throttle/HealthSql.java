package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.postgres.sql.CatalogSql;

/**
 * The queries of the health signals. Each returns one row, whose column visible says whether the
 * role sees all that it needs.
 */
final class HealthSql {
  private static final String VISIBLE =
      "SELECT pg_has_role('pg_read_all_stats', 'USAGE') AS visible, ";

  /**
   * Returns the lag of the slowest physical replica. A base backup has no replay position, and is
   * not counted.
   */
  static final String REPLICATION =
      VISIBLE
          + """
      count(replay_lsn) AS replicas,
        pg_current_wal_flush_lsn() - '0/0' AS flushed,
        coalesce(min(replay_lsn), 'EFFFFFF/0') - '0/0' AS replayed,
        coalesce(extract(epoch FROM max(replay_lag) FILTER (WHERE replay_lsn < pg_current_wal_flush_lsn())) * 1000, 0)::int8 AS lag_millis
      FROM pg_stat_replication
      WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = pid AND slot_type = 'logical')""";

  static final String WAL = "SELECT true AS visible, pg_current_wal_insert_lsn() - '0/0' AS lsn";

  /**
   * Returns whether the server counts each backend's WAL, as it does from version 18 on, and lets
   * the role see that.
   */
  static final String COUNTS_BACKEND_WAL =
      """
  SELECT true AS visible,
    has_function_privilege(to_regprocedure('pg_catalog.pg_stat_get_backend_wal(int)'), 'EXECUTE')
    AND has_function_privilege(to_regprocedure('pg_catalog.pg_stat_force_next_flush()'), 'EXECUTE') AS counts""";

  /**
   * A backend publishes its own count only between transactions, and unasked only once a second.
   */
  static final String WAL_AND_FLUSH = WAL + ", pg_stat_force_next_flush()";

  static final String BACKEND_WAL =
      "SELECT true AS visible, pg_backend_pid() AS pid, (pg_stat_get_backend_wal(pg_backend_pid())).wal_bytes AS bytes";

  /**
   * Counts the WAL segments that await archiving. pg_stat_archiver shows no backlog until a segment
   * is archived, nor after a reset.
   */
  static final String ARCHIVE =
      "SELECT true AS visible, count(*) FROM pg_ls_archive_statusdir() WHERE name ~ '^[0-9A-F]{24}[.]ready$'";

  /** Counts the active clients, leaving out eachbatch's own, or tasks would wait for each other. */
  static final String BACKENDS =
      VISIBLE
          + """
      count(*) FROM pg_stat_activity
      WHERE state = 'active' AND backend_type = 'client backend' AND pid <> pg_backend_pid()
        AND application_name NOT LIKE 'eachbatch%'""";

  static final String HALF_THE_CONNECTIONS =
      "SELECT greatest(1, current_setting('max_connections')::int / 2)";

  private HealthSql() {}

  /**
   * Counts the running vacuums of a table, of its partitions and of their TOAST tables, without
   * locking any.
   */
  static String vacuums(String table) {
    return VISIBLE
        + """
        count(*) FROM (
          WITH RECURSIVE up (oid) AS (
            SELECT coalesce(d.refobjid, v.relid) FROM pg_stat_progress_vacuum v
              LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = v.relid
                AND d.refclassid = d.classid AND d.deptype = 'i'
            WHERE v.datname = current_database()
            UNION SELECT inhparent FROM pg_inherits JOIN up ON inhrelid = up.oid)
          TABLE up) vacuumed
        WHERE oid = %s"""
            .formatted(table.isEmpty() ? "0" : CatalogSql.oid(table));
  }
}
