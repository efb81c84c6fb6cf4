package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.options.SqlText;
import java.io.Serializable;
import java.util.List;
import org.apache.commons.lang3.StringUtils;

/**
 * The part of a table that a statement works on. PostgreSQL locks every partition that constants do
 * not rule out, so a statement on a table with many partitions must say which of them it needs.
 *
 * @param table the table, or one of its hash partitions
 * @param condition a condition on the rows, by which PostgreSQL prunes the other partitions
 * @param checks the statements that run first, and fail if the table is no longer as planned
 */
record Scope(String table, String condition, List<String> checks) implements Serializable {
  /** The marks that a statement has until a task fills in the scope of a batch. */
  static final Scope TEMPLATE = of("/* scope: table */", "/* scope: condition */");

  static Scope of(String table, String condition) {
    return new Scope(table, condition, List.of());
  }

  /** Returns a branch's condition as a prepared statement must have it. */
  static String condition(Branch branch) {
    return "(" + SqlText.withDoubleQuestionMarks(branch.condition()) + ")";
  }

  Scope where(String other) {
    return new Scope(table, other, checks);
  }

  /** Fills this scope into a statement that was built for the {@link #TEMPLATE}. */
  String fill(String statement) {
    return StringUtils.replaceEach(
        statement,
        new String[] {TEMPLATE.table, TEMPLATE.condition},
        new String[] {table, condition});
  }
}
