package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.range.KeyIndex;
import dev.eachbatch.internal.plan.range.Walk;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * Finds the end of a backfill's next batch, by queries in the caller's transaction.
 *
 * @param run runs a query
 */
record BatchCutter(WalkSpec table, KeyQueries queries, Function<String, List<TextRow>> run)
    implements KeyIndex {
  /**
   * The most rows that a batch takes on to reach the end of an id. Columns that so many rows share
   * identify no row.
   */
  static final long MOST_SHARING = 10_000;

  /** A range cut after its first batch, and how many rows that batch has. */
  record Counted(Cut<Range.Keys> cut, long rows) {}

  @Override
  public Optional<FoundKey> find(Range.Keys range, long offset) {
    return Walker.found(
        table.key(), run.apply(queries.sql(table.sql().find(range, offset), "repeats")));
  }

  Optional<RangeEnd.Boundary> first(Range.Keys range) {
    return new Walk(this).first(range);
  }

  Counted cut(Range.Keys range, long rows) {
    Cut<Range.Keys> cut = new Walk(this).cut(range, rows);
    return new Counted(
        cut,
        cut.oversized()
            ? count(cut.batch(), Integer.MAX_VALUE)
            : cut.rest().isEmpty() ? count(cut.batch(), rows) : rows);
  }

  /**
   * Cuts off that many rows and the rest of the last one's id, unless that adds {@code mostMore}
   * rows or more.
   */
  Counted cutBetweenIds(StableKey stable, Range.Keys range, long rows, long mostMore) {
    Optional<RangeEnd.Boundary> last =
        stable.isPrefix() ? find(range, rows - 1).map(FoundKey::boundary) : Optional.empty();
    if (last.isEmpty()) {
      return stable.isPrefix()
          ? new Counted(Cut.whole(range), count(range, rows))
          : cut(range, rows);
    }
    // An earlier version, or an id with very many rows, may have put the range's own end inside an
    // id.
    boolean endsInside =
        range.to() instanceof RangeEnd.Boundary to
            && !stable.isGap(to)
            && !run.apply(stable.sameId(last.get(), to)).isEmpty();
    RangeEnd end = endsInside ? range.to() : stable.gapAfter(last.get());
    long more = Math.max(0, count(new Range.Keys(last.get(), end), mostMore + 1) - 1);
    if (more >= mostMore) {
      return cut(range, rows);
    }
    Range.Keys rest = new Range.Keys(end, range.to());
    return new Counted(
        endsInside || first(rest).isEmpty()
            ? Cut.whole(range)
            : new Cut<>(new Range.Keys(range.from(), end), Optional.of(rest), false),
        rows + more);
  }

  /**
   * The same rows, between keys that rows have. A user's code is told those, and not a gap between
   * ids.
   */
  Range.Keys betweenRows(StableKey stable, Range.Keys range) {
    RangeEnd from =
        stable.isGap(range.from()) ? nextRow(range.from()).orElse(range.from()) : range.from();
    RangeEnd to =
        stable.isGap(range.to()) && range.to() instanceof RangeEnd.Boundary gap && !gap.after()
            ? nextRow(gap).orElse(gap.past())
            : range.to();
    return new Range.Keys(from, to);
  }

  /** Counts the rows of a range, up to about {@code most}. */
  long count(Range.Keys range, long most) {
    return run.apply(table.sql().count(range, most)).get(0).number("rows");
  }

  private Optional<RangeEnd> nextRow(RangeEnd gap) {
    return first(new Range.Keys(gap, RangeEnd.OPEN)).map(RangeEnd.class::cast);
  }
}
