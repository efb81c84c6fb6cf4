package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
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
        AccessPath.of(target).cheapestFor(target.columns()),
        Select.ofColumns(target.columns()),
        target.columns(),
        BatchSql.NO_LIMIT,
        List.of());
  }

  /**
   * Pushed filters need no subquery to keep them off their own indexes, if nothing else is in the
   * statement.
   */
  Select selectFrom(Source source) {
    boolean plain =
        path.target().table().stored()
            && !source.hasUserSql()
            && source.indexed().isEmpty()
            && !source.distinct()
            && limit == BatchSql.NO_LIMIT;
    return plain ? select.unfenced() : select;
  }

  /**
   * A batch has more rows if it uses little of each. Not by a key that jumps about the disk or
   * skips rows, where each row may cost a page; nor with a user's SQL, which may do anything.
   */
  long batchRows() {
    ResolvedTable target = path.target();
    Table table = target.table();
    boolean selective =
        select.groups() == 0
            || (!select.filters().isEmpty() && path.bounds().stream().anyMatch(this::thinsABatch));
    boolean little = selective || columns.size() < target.columns().size();
    return !little
            || target.options().has(Option.BATCH_ROWS)
            || path.source().hasUserSql()
            || path.source().distinct()
            || limit != BatchSql.NO_LIMIT
            || !path.source().indexed().isEmpty()
            || path.key()
                .filter(key -> !key.pinned().isEmpty() || table.scattered(key.first()))
                .isPresent()
        ? target.batchRows()
        : table.batchRows(columns, selective);
  }

  /** One that the index or the choice of partitions applies holds for every row of a batch. */
  private boolean thinsABatch(ColumnConstraint bound) {
    Table table = path.target().table();
    return bound.op() == Op.EQ
        && table.varied(bound.column())
        && !path.narrows(bound.column())
        && !table.partitionColumns().contains(bound.column());
  }
}
