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
 * One read, with everything that Spark has pushed into it.
 *
 * @param columns the columns that the select refers to
 * @param limit how many rows are enough
 * @param misplaced for a top-N, the values of the key's first column that Spark sorts differently
 *     from PostgreSQL, such as a NaN that is read as null
 */
public record ReadRequest(
    AccessPath path,
    Select select,
    List<Column> columns,
    long limit,
    List<List<ColumnConstraint>> misplaced) {

  /** Creates a request with no limit. */
  public ReadRequest(AccessPath path, Select select, List<Column> columns) {
    this(path, select, columns, BatchSql.NO_LIMIT, List.of());
  }

  /** Returns the request for every row and column of a table. */
  public static ReadRequest all(ResolvedTable target) {
    List<Column> all = target.columns();
    return new ReadRequest(AccessPath.of(target).cheapestFor(all), Select.ofColumns(all), all);
  }

  /** Drops the subquery around pushed filters if the statement is simple enough to do without. */
  Select selectFrom(Source source) {
    return path.target().table().stored() && isPlain(source) ? select.unfenced() : select;
  }

  private boolean isPlain(Source source) {
    return !source.hasUserSql()
        && source.indexed().isEmpty()
        && !source.distinct()
        && limit == BatchSql.NO_LIMIT;
  }

  /**
   * Sizes a batch, which has more rows if the read needs little of each. That does not apply where
   * each row may cost a page (a key that skips rows or jumps about the disk), or with the user's
   * SQL.
   */
  long batchRows() {
    ResolvedTable target = path.target();
    Table table = target.table();
    boolean selective =
        select.groups() == 0
            || (!select.filters().isEmpty() && path.bounds().stream().anyMatch(this::thinsABatch));
    boolean little = selective || columns.size() < target.columns().size();
    boolean jumps =
        path.key().stream()
            .anyMatch(key -> !key.pinned().isEmpty() || table.scattered(key.first()));
    return little && !jumps && isPlain(path.source()) && !target.options().has(Option.BATCH_ROWS)
        ? table.batchRows(columns, selective)
        : target.batchRows();
  }

  /** A bound that the index or partition pruning applies removes no rows from a batch. */
  private boolean thinsABatch(ColumnConstraint bound) {
    Table table = path.target().table();
    return bound.op() == Op.EQ
        && table.varied(bound.column())
        && !path.narrows(bound.column())
        && !table.partitionColumns().contains(bound.column());
  }
}
