package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The statements that publish an UPDATE, a MERGE or a DELETE. They find each row by its {@link
 * RowVersion}, so they change none that another transaction has changed since it was read.
 *
 * @param values the staging table's columns, of which the last is the version
 * @param shapes what is done with the rows of each shape, in this order
 */
public record RowChangeSql(String table, List<WriteSql.Value> values, List<Shape> shapes) {
  /** One kind of change, with the columns that get a value and those that get their default. */
  public record Shape(Operation operation, Set<Column> given, Set<Column> defaults) {}

  /** They fail unless the role may make these changes, and touch no row. */
  List<String> checks() {
    return shapes.stream()
        .filter(shape -> shape.operation == Operation.INSERT || changes(shape))
        .map(this::check)
        .distinct()
        .toList();
  }

  /** Counts the versions of each shape in each leaf. A MERGE may delete a row twice. */
  String census(StagingSql.Accepted staged) {
    return "SELECT shape, %s AS leaf, count(DISTINCT %s COLLATE \"C\") AS rows%s GROUP BY 1, 2 ORDER BY 1, 2"
        .formatted(RowVersion.leaf(version()), version(), staged.rows());
  }

  String index(StagingSql.Accepted staged) {
    return "CREATE INDEX ON %s ((%s))".formatted(staged.table(), RowVersion.leaf(version()));
  }

  String insert(Shape shape, String rows) {
    Set<Column> others =
        values.stream()
            .map(WriteSql.Value::column)
            .filter(column -> !shape.given.contains(column))
            .collect(toSet());
    return new WriteSql(
            table,
            values,
            others,
            List.of(),
            new WriteSql.Rules(false, false, false, "", "", false),
            rows)
        .statement(Operation.INSERT);
  }

  /** Updates or deletes the rows that are in these leaves, all of which have that constraint. */
  String change(Shape shape, String rows, List<Long> leaves, String constraint) {
    String found = found(rows, leaves, constraint);
    return shape.operation == Operation.DELETE
        ? "DELETE FROM %s AS target USING %s".formatted(table, found)
        : "UPDATE %s AS target SET %s FROM %s".formatted(table, assignments(shape), found);
  }

  /**
   * The identity columns that an update gives a value, as a star does. It must be the one they
   * have.
   */
  List<Column> identities(Shape shape) {
    return values.stream()
        .filter(value -> value.generated() == WriteSql.Generated.IDENTITY)
        .map(WriteSql.Value::column)
        .filter(shape.given::contains)
        .toList();
  }

  /** Whether it does anything to a row that exists. */
  boolean changes(Shape shape) {
    return shape.operation == Operation.DELETE || !assignments(shape).isEmpty();
  }

  /** Returns a row if that column would get another value. */
  String renumbered(Column column, String rows, List<Long> leaves, String constraint) {
    return "SELECT FROM %s AS target, %s AND target.%s IS DISTINCT FROM %s LIMIT 1"
        .formatted(
            table,
            found(rows, leaves, constraint),
            Quote.name(column.name()),
            incoming(values.stream().map(WriteSql.Value::column).toList().indexOf(column)));
  }

  /**
   * Counts those of them that are still as they were read: a trigger or a policy has spared them.
   */
  String spared(String rows, List<Long> leaves, String constraint) {
    return "SELECT count(DISTINCT %s) FROM %s AS target, %s"
        .formatted(incoming(values.size() - 1), table, found(rows, leaves, constraint));
  }

  private String check(Shape shape) {
    List<String> names =
        Stream.concat(shape.given.stream(), shape.defaults.stream())
            .filter(
                column ->
                    shape.operation == Operation.INSERT || !identities(shape).contains(column))
            .map(column -> Quote.name(column.name()))
            .sorted()
            .toList();
    return switch (shape.operation) {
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
                      : "(%s) VALUES (%s)"
                          .formatted(
                              String.join(", ", names),
                              String.join(", ", Collections.nCopies(names.size(), "DEFAULT"))));
    };
  }

  /** The constraint prunes the other leaves. It names the table's columns bare, so ours differ. */
  private String found(String rows, List<Long> leaves, String constraint) {
    return "(SELECT %s%s AND %s = ANY (%s)) incoming WHERE %s%s"
        .formatted(
            IntStream.range(0, values.size())
                .mapToObj(i -> values.get(i).parsed("c" + i) + " AS " + incoming(i))
                .collect(joining(", ")),
            rows,
            RowVersion.leaf(version()),
            Quote.array(leaves, "oid"),
            RowVersion.isTarget(incoming(values.size() - 1)),
            constraint.isEmpty() ? "" : " AND (" + constraint + ")");
  }

  private String assignments(Shape shape) {
    return Stream.concat(
            IntStream.range(0, values.size())
                .filter(i -> shape.given.contains(values.get(i).column()))
                .filter(i -> values.get(i).generated() == WriteSql.Generated.NO)
                .mapToObj(
                    i ->
                        Quote.name(values.get(i).column().name())
                            + " = "
                            + values.get(i).assigned(incoming(i))),
            shape.defaults.stream().map(column -> Quote.name(column.name()) + " = DEFAULT"))
        .collect(joining(", "));
  }

  private String version() {
    return "c" + (values.size() - 1);
  }

  private static String incoming(int i) {
    return "eachbatch_c" + i;
  }
}
