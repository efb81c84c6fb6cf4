package dev.eachbatch;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.walk.LazyWalk;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** One half-open range of a table's key. */
public final class Batch {
  private final WalkSpec table;
  private final Sessions sessions;
  private final Range.Keys range;

  /**
   * The rows of {@link #range}, between keys that rows have: a backfill's range may end in a gap
   * between two ids.
   */
  private final Range.Keys shown;

  Batch(WalkSpec table, Sessions sessions, Range.Keys range) {
    this(table, sessions, range, range);
  }

  Batch(WalkSpec table, Sessions sessions, Range.Keys range, Range.Keys shown) {
    this.shown = shown;
    this.table = table;
    this.sessions = sessions;
    this.range = range;
  }

  /**
   * Returns the first key: each column as PostgreSQL's text, or null. Empty for the first batch.
   */
  public Optional<List<@Nullable String>> lower() {
    return values(shown.from());
  }

  /** Returns the first key of the next batch. Empty for the last batch. */
  public Optional<List<@Nullable String>> upper() {
    return values(shown.to());
  }

  /**
   * Returns a SELECT of the batch's rows, with {@code indexWhere}, {@code where} and {@code
   * batchQuery}.
   */
  public String sql() {
    return batchSql().query(range, BatchSql.NO_LIMIT);
  }

  /**
   * A condition on the table that picks this batch's rows, with {@code indexWhere} and {@code
   * where}. For a key of several columns, {@link #sql()} makes better use of the index.
   */
  public String condition() {
    return batchSql().condition(range);
  }

  /** Cuts this batch into smaller ones of {@code rows} rows. */
  public Iterable<Batch> batches(long rows) {
    if (rows < 1 || rows > Integer.MAX_VALUE) {
      throw Errors.configuration(
          "A batch cannot have %d rows: give 1 to %d.", rows, Integer.MAX_VALUE);
    }
    return () ->
        new LazyWalk<>(
            table, sessions.open("walk"), range, rows, part -> new Batch(table, sessions, part));
  }

  @Override
  public String toString() {
    return shown.toString();
  }

  private BatchSql batchSql() {
    return new BatchSql(table.source(), table.key(), Select.of(List.of("*")));
  }

  private static Optional<List<@Nullable String>> values(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary && !boundary.after()
        ? Optional.of(boundary.values())
        : Optional.empty();
  }
}
