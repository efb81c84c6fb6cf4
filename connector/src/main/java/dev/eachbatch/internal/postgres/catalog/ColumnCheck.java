package dev.eachbatch.internal.postgres.catalog;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Notices that a table's columns have changed since work on them was planned. */
public final class ColumnCheck {
  private ColumnCheck() {}

  /**
   * Returns a statement that fails unless these columns are as they are now; and, if they are
   * {@code all}, unless the table has no other.
   */
  public static String statement(
      Session session, Table table, List<Column> columns, boolean all, String message) {
    String attributes =
        " FROM pg_attribute WHERE attrelid = '%d' AND attnum > 0 AND NOT attisdropped"
            .formatted(table.oid());
    Map<String, Long> modifiers =
        session.rows("SELECT attname, atttypmod" + attributes).stream()
            .collect(Collectors.toMap(row -> row.text("attname"), row -> row.number("atttypmod")));
    String known =
        columns.stream()
            .map(
                column ->
                    "(%s, '%d'::oid, %d)"
                        .formatted(
                            Quote.text(column.name()),
                            column.origin().orElseThrow().type(),
                            modifiers.getOrDefault(column.name(), -1L)))
            .collect(joining(", "));
    return RaiseSql.when(
        "(SELECT count(*) FILTER (WHERE (attname, atttypid, atttypmod) IN (VALUES %1$s)) <> %2$d OR %3$s AND count(*) <> %2$d%4$s)"
            .formatted(known, columns.size(), all, attributes),
        EachBatchException.Kind.CHANGED,
        message);
  }
}
