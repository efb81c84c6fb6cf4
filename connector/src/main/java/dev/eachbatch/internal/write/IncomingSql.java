package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/**
 * Selects the rows that a statement writes. A batch sends one array parameter for each column.
 * Staged rows need no parameters.
 *
 * @param staged the FROM and WHERE clauses that give the rows of a staging table, if they are there
 */
public record IncomingSql(List<WrittenColumn> columns, Optional<String> staged) {
  /**
   * Names an incoming column. The prefix keeps it apart from a table's column that is named bare.
   */
  public static String name(int column) {
    return "eachbatch_c" + column;
  }

  /** Returns a query for the first {@code count} columns of the rows. */
  public String select(int count) {
    return IntStream.range(0, count)
        .mapToObj(i -> value(i) + " AS " + name(i))
        .collect(joining(", ", "SELECT ", from()));
  }

  /** Returns the column list and the select list of an INSERT that gives only some columns. */
  public String inserting(Predicate<Column> given) {
    List<Integer> all =
        IntStream.range(0, columns.size())
            .filter(
                i ->
                    given.test(columns.get(i).column())
                        && columns.get(i).generated() != WrittenColumn.Generated.COMPUTED)
            .boxed()
            .toList();
    return all.isEmpty()
        ? " SELECT"
        : " (%s) OVERRIDING SYSTEM VALUE SELECT %s"
            .formatted(
                all.stream().map(i -> columns.get(i).quoted()).collect(joining(", ")),
                all.stream().map(IncomingSql::name).collect(joining(", ")));
  }

  String value(int i) {
    WrittenColumn column = columns.get(i);
    return column.converted(
        staged.isPresent() ? StagingTable.column(i) : Quote.unnest("?", column.sentType()));
  }

  String from() {
    return staged.orElse("");
  }
}
