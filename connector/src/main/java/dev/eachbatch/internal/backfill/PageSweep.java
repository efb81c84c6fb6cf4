package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * Cuts the batches of a delete in a table that has no index: ranges of pages, in all its leaves at
 * once, with ctid for a key. An update or a rewrite can move a row to a page that is behind, and
 * {@link LeftoverRows} finds those rows.
 */
record PageSweep(List<Leaf> leaves) implements Serializable {
  static final Key KEY = new Key(List.of(RowVersion.place()), true);

  /** How many bytes of rows a fairly full page holds. */
  private static final double FAIRLY_FULL = 6000;

  private static final int ROW_HEADER = 28;

  /** A log may have been analysed just after a purge, so its pages are taken to be fairly full. */
  static PageSweep of(Table table, List<Leaf> leaves) {
    int width = table.statistics().values().stream().mapToInt(Table.Spread::width).sum();
    double least =
        table.statistics().size() < table.columns().size() ? 0 : FAIRLY_FULL / (ROW_HEADER + width);
    return new PageSweep(
        leaves.stream()
            .map(leaf -> leaf.withRowsPerPage(Math.max(least, leaf.rowsPerPage())))
            .toList());
  }

  /** Narrows the sweep to a branch, if that branch's leaves are known. */
  PageSweep in(Optional<Branch> branch) {
    Set<Long> own =
        branch.stream().flatMap(some -> some.leaves().stream()).map(Leaf::oid).collect(toSet());
    return own.isEmpty()
        ? this
        : new PageSweep(leaves.stream().filter(leaf -> own.contains(leaf.oid())).toList());
  }

  /** Returns the most pages that one of the leaves has now, and the files of all. */
  String survey() {
    return "SELECT coalesce(max(pg_relation_size(leaf)), 0) / current_setting('block_size')::int AS pages, concat(array_agg(pg_relation_filenode(leaf))) AS files FROM unnest(%s) leaf"
        .formatted(Quote.array(leaves.stream().map(Leaf::oid).toList(), "oid"));
  }

  /** Returns the range of all the pages that a {@link #survey} has found. */
  static Range.Keys all(TextRow survey) {
    return new Range.Keys(at(0), at(survey.number("pages")).past());
  }

  /** Returns the one range of a new backfill, with about how many rows it has. */
  Map<Range.Keys, Long> plan() {
    Range.Keys all =
        new Range.Keys(
            RangeEnd.OPEN, at(leaves.stream().mapToLong(Leaf::pages).max().orElse(0)).past());
    return Map.of(all, rows(all));
  }

  Cut<Range.Keys> cut(Range.Keys range, long rows) {
    long from = page(range.from());
    double each =
        leaves.stream().filter(leaf -> leaf.pages() > from).mapToDouble(Leaf::rowsPerPage).sum();
    long end = from + Math.max(1, (long) (rows / (each > 0 ? each : 100)));
    return end >= page(range.to())
        ? Cut.whole(range)
        : new Cut<>(
            new Range.Keys(range.from(), at(end)),
            Optional.of(new Range.Keys(at(end), range.to())),
            false);
  }

  /** Estimates the rows in a range of pages. */
  long rows(Range.Keys range) {
    return Math.max(
        1,
        (long)
            leaves.stream()
                .mapToDouble(
                    leaf ->
                        Math.max(0, Math.min(page(range.to()), leaf.pages()) - page(range.from()))
                            * leaf.rowsPerPage())
                .sum());
  }

  /** The boundary before a page's first row. */
  private static RangeEnd.Boundary at(long page) {
    return new RangeEnd.Boundary(List.of("(" + page + ",0)"), false);
  }

  private static long page(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary place
        ? Long.parseLong(("" + place.values().get(0)).replaceAll(",.*|\\D", ""))
        : 0;
  }
}
