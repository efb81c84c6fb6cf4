package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import java.util.List;
import java.util.Optional;

/**
 * Facts about the server, and about a session on it.
 *
 * @param toldZone the TimeZone that psql gets with this login, if the server tells this role
 * @param locks how many locks the server's lock table is sure to hold, for all clients together
 * @param connections how many connections this role may have
 */
public record Server(
    int version,
    String encoding,
    Optional<String> toldZone,
    boolean standby,
    long locks,
    long connections) {

  /** The TimeZone in which the user's SQL runs, on every machine. */
  public String zone() {
    return toldZone.orElse("UTC");
  }

  /**
   * Returns the note for user SQL that depends on the time zone, if the server's zone is unknown.
   */
  public List<String> zoneAdvice() {
    return toldZone.isPresent()
        ? List.of()
        : List.of(
            "Your SQL runs in the time zone UTC, since the server does not tell this role its own. For another, run ALTER ROLE .. SET timezone, or set sessionInitStatement to SET TIME ZONE '..'.");
  }

  /**
   * Whether a locking statement that joins its table through an index silently passes over a row
   * that another transaction has just changed, as in PostgreSQL 18.0 and 18.1. The row does get
   * locked, so locking in a statement of its own, beforehand, avoids the fault.
   */
  public boolean skipsChangedRows() {
    return version == 18_00_00 || version == 18_00_01;
  }

  public static Server of(Session session) {
    return of(session, session.rows(CatalogSql.SERVER).get(0));
  }

  static Server of(Session session, TextRow row) {
    return new Server(
        (int) row.number("version"),
        row.text("encoding"),
        DatabaseZone.of(session, row),
        row.flag("standby"),
        row.number("locks"),
        row.number("connections"));
  }
}
