package dev.eachbatch.internal.plan.resolve;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.List;
import java.util.Optional;

/** Turns the option changedSince into a filter on each batch. */
final class ChangedRows {
  private ChangedRows() {}

  static Source of(Session session, Table table, Source source, ChangeToken token) {
    Errors.refuse(
        source.distinct(),
        "changedSince looks at each row, and distinctKeys at none. Remove one of them.");
    Errors.refuse(
        !table.stored() || !table.inHeap(),
        "changedSince cannot read %s, whose rows do not all say which transaction wrote them. Name an ordinary or a partitioned table.",
        table.name());
    if (!table.hasCtid()) {
      throw new EachBatchException(
          Kind.PERMISSION,
          "changedSince needs the xmin of %1$s, which a grant on some columns does not show. Ask for GRANT SELECT ON %1$s."
              .formatted(table.name()),
          "42501",
          null);
    }
    Session now = session.under(Optional.empty());
    DatabaseState database = DatabaseState.of(now);
    if (!token.tellsChanges(database)) {
      return source;
    }
    long horizon = token.moment().horizon();
    List<Long> arrivals =
        now.rows(SinceSql.arrivals(table.oid(), horizon, token.schemasChanged(now))).stream()
            .map(row -> row.number("oid"))
            .sorted()
            .distinct()
            .toList();
    String written = SinceSql.writtenByNow(horizon);
    return source
        .guarded(SinceSql.sameHistory(database.moment()))
        .filtered(
            arrivals.isEmpty()
                ? written
                : written + " OR tableoid = ANY (" + Quote.array(arrivals, "oid") + ")");
  }
}
