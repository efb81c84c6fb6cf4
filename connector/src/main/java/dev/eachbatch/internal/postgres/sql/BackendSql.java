package dev.eachbatch.internal.postgres.sql;

import java.util.Optional;

/**
 * Identifies the backend of one of our connections, so that another connection can check or end it.
 *
 * @param server when the server started
 * @param since a time at which the backend was ours; behind a pooler, the start of our transaction
 * @param pooled whether the backend is ours only for that transaction
 */
public record BackendSql(long pid, String server, String since, boolean pooled) {
  /** The name of the column by which a result is known to contain {@link #IDENTITY}. */
  public static final String PID = "eachbatch_pid";

  static final String IDENTITY =
      "pg_backend_pid() AS "
          + PID
          + ", extract(epoch FROM pg_postmaster_start_time()) AS server, extract(epoch FROM now()) AS since";

  /**
   * The first statement on a connection. It may set application_name for the session, since a
   * pooler tracks that for each client.
   */
  public static String greeting(Optional<String> name) {
    return "SELECT "
        + IDENTITY
        + ", CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS role"
        + name.map(text -> ", set_config('application_name', " + Quote.text(text) + ", false)")
            .orElse("");
  }

  /**
   * Runs a query as the login role. A role that the login assumes by default may not see or end its
   * backends.
   */
  public static String asLogin(String query) {
    return "BEGIN; SET LOCAL ROLE NONE; " + query + "; COMMIT";
  }

  /** Terminates the backend, if it is still ours and still in a transaction. */
  public String terminate() {
    return "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE %s AND %s AND xact_start IS NOT NULL"
        .formatted(sameServer(), ours());
  }

  /**
   * Returns a row if the backend is gone, or is waiting for its client. Without track_activities, a
   * pooled backend is assumed to be working.
   */
  public String stalled() {
    return """
 SELECT WHERE extract(epoch FROM pg_postmaster_start_time()) > %s OR (%s AND NOT EXISTS (
   SELECT FROM pg_stat_activity WHERE (%s OR pid = %d AND state = 'disabled') AND wait_event_type IS DISTINCT FROM 'Client'))"""
        .formatted(Quote.text(since), sameServer(), ours(), pid);
  }

  private String sameServer() {
    return "extract(epoch FROM pg_postmaster_start_time()) = " + Quote.text(server);
  }

  private String ours() {
    return "pid = %d AND extract(epoch FROM %s %s"
        .formatted(pid, pooled ? "xact_start) =" : "backend_start) <=", Quote.text(since));
  }
}
