package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.range.ColumnConstraint;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Select;
import java.util.List;

/**
 * One read, with all that Spark pushed into it.
 *
 * @param columns those that the select refers to
 * @param limit how many rows are enough
 * @param misplaced for a top-N: values of the key's first column that Spark sorts elsewhere
 */
public record ReadRequest(
    AccessPath path,
    Select select,
    List<Column> columns,
    long limit,
    List<List<ColumnConstraint>> misplaced) {

  /** Every row and column of a target. */
  public static ReadRequest all(ResolvedTable target) {
    return new ReadRequest(
        AccessPath.of(target),
        Select.ofColumns(target.columns()),
        target.columns(),
        BatchSql.NO_LIMIT,
        List.of());
  }
}
