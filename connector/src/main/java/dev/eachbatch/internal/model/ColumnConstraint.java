package dev.eachbatch.internal.model;

import java.util.List;

/**
 * A condition that an index can answer and that every row of a filter meets. Other rows may meet it
 * too: it only saves work, and the filter still decides.
 *
 * @param values in PostgreSQL's input syntax for the column's type
 * @param bytewise whether the condition holds only for text that is ordered by its bytes
 */
public record ColumnConstraint(String column, Op op, List<String> values, boolean bytewise) {
  public static ColumnConstraint of(String column, Op op, String... values) {
    return new ColumnConstraint(column, op, List.of(values), false);
  }
}
