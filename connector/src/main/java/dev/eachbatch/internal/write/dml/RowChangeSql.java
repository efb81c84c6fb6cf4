package dev.eachbatch.internal.write.dml;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import dev.eachbatch.internal.write.IncomingSql;
import dev.eachbatch.internal.write.WrittenColumn;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Builds the statements that publish one kind of change. They find each row by its {@link
 * RowVersion}, so they change no row that another transaction has changed since it was read.
 *
 * @param columns the staging table's columns, of which the last is the row's version
 */
record RowChangeSql(String table, List<WrittenColumn> columns, ChangeKind kind) {
  /** Returns an expression for the oid of the leaf that a staged row was read from. */
  static String leaf(List<WrittenColumn> columns) {
    return RowVersion.leaf(StagingTable.column(columns.size() - 1));
  }

  /** Whether the change writes anything. An update of only identity columns does not. */
  boolean writes() {
    return kind.operation() != Operation.UPDATE || !assignments().isEmpty();
  }

  /** Returns a statement that fails unless the role may make the change, and touches no row. */
  String check() {
    List<String> names =
        Stream.concat(kind.given().stream(), kind.defaults().stream())
            .filter(
                column ->
                    kind.operation() == Operation.INSERT
                        || identities().noneMatch(i -> columns.get(i).column().equals(column)))
            .map(column -> Quote.name(column.name()))
            .sorted()
            .toList();
    String defaults = String.join(", ", Collections.nCopies(names.size(), "DEFAULT"));
    return switch (kind.operation()) {
      case DELETE -> "EXPLAIN DELETE FROM %s WHERE false".formatted(table);
      case UPDATE ->
          "EXPLAIN UPDATE %s SET %s WHERE false"
              .formatted(
                  table, names.stream().map(name -> name + " = DEFAULT").collect(joining(", ")));
      default ->
          "EXPLAIN INSERT INTO %s %s"
              .formatted(
                  table,
                  names.isEmpty()
                      ? "DEFAULT VALUES"
                      : "(%s) VALUES (%s)".formatted(String.join(", ", names), defaults));
    };
  }

  String insert(String rows) {
    IncomingSql incoming = new IncomingSql(columns, Optional.of(rows));
    return "INSERT INTO %s%s FROM (%s) incoming"
        .formatted(
            table, incoming.inserting(kind.given()::contains), incoming.select(columns.size()));
  }

  /**
   * Returns the FROM item and WHERE clause that join the staged rows of some leaves to the table.
   *
   * @param constraint a condition that all rows of those leaves meet, and that prunes the others
   */
  String joined(String rows, List<Long> leaves, String constraint) {
    String inLeaves =
        "%s AND %s = ANY (%s)".formatted(rows, leaf(columns), Quote.array(leaves, "oid"));
    return "(%s) incoming WHERE %s AND (%s)"
        .formatted(
            new IncomingSql(columns, Optional.of(inLeaves)).select(columns.size()),
            RowVersion.isTarget(version()),
            constraint);
  }

  /** Updates or deletes the {@link #joined} rows. */
  String change(String joined) {
    return kind.operation() == Operation.DELETE
        ? "DELETE FROM %s AS target USING %s".formatted(table, joined)
        : "UPDATE %s AS target SET %s FROM %s".formatted(table, assignments(), joined);
  }

  /** Returns the positions of the identity columns that an update gives a value, as SET * does. */
  IntStream identities() {
    return given().filter(i -> columns.get(i).generated() == WrittenColumn.Generated.IDENTITY);
  }

  /** Returns a query that has a row if an identity column would get another value. */
  String renumbered(int column, String joined) {
    return "SELECT FROM %s AS target, %s AND target.%s IS DISTINCT FROM %s LIMIT 1"
        .formatted(table, joined, columns.get(column).quoted(), IncomingSql.name(column));
  }

  /**
   * Counts the joined rows that are still as they were read, since a trigger or a policy has spared
   * them.
   */
  String spared(String joined) {
    return "SELECT count(DISTINCT %s) FROM %s AS target, %s".formatted(version(), table, joined);
  }

  private String assignments() {
    return Stream.concat(
            given()
                .filter(i -> columns.get(i).generated() == WrittenColumn.Generated.NO)
                .mapToObj(i -> columns.get(i).assignment(IncomingSql.name(i))),
            kind.defaults().stream().map(column -> Quote.name(column.name()) + " = DEFAULT"))
        .collect(joining(", "));
  }

  private IntStream given() {
    return IntStream.range(0, columns.size())
        .filter(i -> kind.given().contains(columns.get(i).column()));
  }

  private String version() {
    return IncomingSql.name(columns.size() - 1);
  }
}
