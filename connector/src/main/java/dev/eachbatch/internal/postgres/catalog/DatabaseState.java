package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.MomentSql;

/**
 * The identity and state of the database that a job reads, as of its snapshot.
 *
 * @param started when the server started, in microseconds
 * @param settings the settings that change the text of a value, except the time zone
 * @param connections how many connections this role may have
 */
public record DatabaseState(
    DatabaseId source, Moment moment, long started, String settings, long connections) {
  public static DatabaseState of(Session session) {
    try {
      return of(session.rows(MomentSql.moment(true)).get(0));
    } catch (PostgresException failure) {
      // A service may revoke the functions, or make them fail in any way. Any other cause fails
      // again.
      if (!failure.lasting() || failure.kind() == Kind.UNAVAILABLE) {
        throw failure;
      }
      return of(session.rows(MomentSql.moment(false)).get(0));
    }
  }

  private static DatabaseState of(TextRow row) {
    return new DatabaseState(
        new DatabaseId(row.text("system_identifier"), row.text("datname"), row.number("oid")),
        new Moment(
            row.text("snapshot"),
            row.number("timeline"),
            row.text("time"),
            row.number("running_since"),
            row.flag("standby")),
        row.number("started"),
        row.text("settings"),
        row.number("connections"));
  }
}
