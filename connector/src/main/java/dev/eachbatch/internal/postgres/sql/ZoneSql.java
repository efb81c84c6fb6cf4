package dev.eachbatch.internal.postgres.sql;

/**
 * Asks which time zone psql would get. The session's own setting cannot tell, since pgjdbc
 * overrides it at login.
 */
public final class ZoneSql {
  /**
   * A part of the select list of {@code CatalogSql.SERVER}. The most specific ALTER ROLE or ALTER
   * DATABASE wins.
   */
  public static final String FACTS =
      """
      current_setting('TimeZone') AS session_zone, pg_conf_load_time() AS configured_at,
        (SELECT substr(setting, 10) FROM pg_db_role_setting, unnest(setconfig) setting
         WHERE setting ILIKE 'timezone=%'
           AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
           AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
         ORDER BY setrole DESC, setdatabase DESC LIMIT 1) AS role_zone,
        has_function_privilege('pg_catalog.pg_show_all_file_settings()', 'EXECUTE') AS reads_settings,
        has_function_privilege('pg_catalog.pg_read_file(text, int8, int8, bool)', 'EXECUTE') AS reads_files""";

  private ZoneSql() {}

  /**
   * Returns the zone in the server's configuration. The command line overrides the files, if the
   * role may read it.
   */
  public static String configured(boolean readsFiles) {
    return """
        SELECT coalesce(%s,
          (SELECT setting FROM pg_show_all_file_settings() WHERE lower(name) = 'timezone' AND error IS NULL ORDER BY seqno DESC LIMIT 1),
          'GMT')"""
        .formatted(
            readsFiles
                ? "substring(pg_read_file('postmaster.opts', 0, 100000, true) FROM '(?i).*\"(?:--|-c)?timezone=([^\"]+)\"')"
                : "NULL");
  }
}
