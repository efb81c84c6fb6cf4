package dev.eachbatch.internal.postgres.sql;

/** Asks which database a session is on, and where that database is in its history. */
public final class MomentSql {
  /** The current timeline. Right after a promotion, only the recovery point has the new one. */
  static final String TIMELINE =
      "(SELECT greatest(c.timeline_id, r.min_recovery_end_timeline) FROM pg_control_checkpoint() c, pg_control_recovery() r)";

  /**
   * When the server last started. Recovery from a backend's crash keeps the start time but resets
   * the statistics, so this takes the later of the two.
   */
  static final String RUNNING_SINCE =
      "(SELECT (extract(epoch FROM greatest(pg_postmaster_start_time(), stats_reset)) * 1000000)::int8 FROM pg_stat_archiver)";

  private MomentSql() {}

  /**
   * Returns the database's identity and current moment.
   *
   * @param control whether to call the pg_control_* functions, which a managed service may forbid
   */
  public static String moment(boolean control) {
    return """
        SELECT pg_current_snapshot() AS snapshot, to_json(now()) #>> '{}' AS time,
          %s AS system_identifier, %s AS timeline, d.oid, d.datname,
          (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8 AS started, %s AS running_since,
          pg_is_in_recovery() AS standby,
          ARRAY(SELECT current_setting(name)
            FROM unnest('{DateStyle,IntervalStyle,bytea_output,lc_monetary,lc_numeric,lc_time}'::text[]) name) AS settings, %s
        FROM pg_database d WHERE d.datname = current_database()"""
        .formatted(
            control ? "(pg_control_system()).system_identifier" : "''",
            control ? TIMELINE : "0",
            RUNNING_SINCE,
            CatalogSql.CONNECTION_LIMIT);
  }
}
