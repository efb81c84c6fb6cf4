package dev.eachbatch.internal.model;

import java.util.List;

/**
 * Something true of every row that a filter keeps, in a form that an index can answer. It may be
 * true of other rows too: a bound saves work, and the filter still decides.
 *
 * @param values in PostgreSQL's input syntax for the column's type
 * @param bytewise whether it holds only for text that is ordered by its bytes
 */
public record ColumnConstraint(String column, Op op, List<String> values, boolean bytewise) {
  public static ColumnConstraint of(String column, Op op, String... values) {
    return new ColumnConstraint(column, op, List.of(values), false);
  }
}
