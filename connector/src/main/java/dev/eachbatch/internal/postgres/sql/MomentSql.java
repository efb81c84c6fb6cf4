package dev.eachbatch.internal.postgres.sql;

/** Asks which database a session is on, and where that database is in its history. */
public final class MomentSql {
  /** The current timeline. Right after a promotion, only the recovery point has the new one. */
  static final String TIMELINE = "greatest(c.timeline_id, r.min_recovery_end_timeline)";

  /**
   * Returns the database's identity and current moment. Recovery from a backend's crash keeps the
   * server's start time but resets its statistics, so running_since takes the later of the two.
   */
  public static final String MOMENT =
      """
      SELECT pg_current_snapshot() AS snapshot, to_json(now()) #>> '{}' AS time, s.system_identifier,
        %s AS timeline, d.oid, d.datname,
        (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8 AS started,
        (SELECT (extract(epoch FROM greatest(pg_postmaster_start_time(), stats_reset)) * 1000000)::int8 FROM pg_stat_archiver) AS running_since,
        pg_is_in_recovery() AS standby,
        ARRAY(SELECT current_setting(name) FROM unnest('{DateStyle,IntervalStyle,bytea_output,lc_monetary,lc_numeric,lc_time}'::text[]) name) AS settings,
        %s
      FROM pg_control_system() s, pg_control_checkpoint() c, pg_control_recovery() r, pg_database d
      WHERE d.datname = current_database()"""
          .formatted(TIMELINE, CatalogSql.CONNECTION_LIMIT);

  private MomentSql() {}
}
