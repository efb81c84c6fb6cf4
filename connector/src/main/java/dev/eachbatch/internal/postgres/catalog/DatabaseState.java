package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.model.DatabaseId;
import dev.eachbatch.internal.model.Moment;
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
    TextRow row = session.rows(MomentSql.MOMENT).get(0);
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
