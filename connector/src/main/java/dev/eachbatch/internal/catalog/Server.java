package dev.eachbatch.internal.catalog;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.sql.CatalogSql;

/**
 * Facts about the server, and about a session on it.
 *
 * @param zone the session's TimeZone, which pgjdbc takes from the JVM
 */
public record Server(int version, String encoding, String zone, boolean standby) {
  private static final int OLDEST = 14_00_00;

  /**
   * Whether a locking statement that joins its table through an index silently passes over a row
   * that another transaction has just changed, as in PostgreSQL 18.0 and 18.1. The row does get
   * locked, so locking in a statement of its own, beforehand, avoids the fault.
   */
  public boolean skipsChangedRows() {
    return version == 18_00_00 || version == 18_00_01;
  }

  public static Server of(Session session) {
    TextRow row = session.rows(CatalogSql.SERVER).get(0);
    int version = (int) row.number("version");
    if (version < OLDEST) {
      throw Errors.configuration(
          "%s runs PostgreSQL %d, and eachbatch needs 14 or later.",
          session.options().endpoint(), version / 10_000);
    }
    return new Server(version, row.text("encoding"), row.text("zone"), row.flag("standby"));
  }
}
