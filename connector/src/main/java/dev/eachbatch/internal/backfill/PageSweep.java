package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.RowVersion;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;

/**
 * The way of a delete through a table that has no index: by ranges of pages, in all its leaves at
 * once, with the row's place for a key.
 *
 * <p>A rewrite moves rows to pages that are behind. Deleting twice does no harm, so the sweep then
 * makes another pass. {@link LeftoverRows} finds those that updates have moved. A sweep has one
 * partition for each branch, whose ledger row holds all that it knows.
 */
record PageSweep(List<Leaf> leaves) implements Serializable {
  static final Key KEY = new Key(List.of(RowVersion.place()), true);

  /** In bytes of a page. */
  private static final double FAIRLY_FULL = 6000;

  private static final int ROW_HEADER = 28;

  /**
   * What the ledger keeps of the present pass. It is part of the ledger's format.
   *
   * @param deleted how many rows were deleted before it
   * @param files of the leaves, by oid, when it began
   */
  record Pass(int number, long deleted, Map<String, String> files) {}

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

  /** In a branch, if the leaves of that are known. */
  PageSweep in(Optional<Branch> branch) {
    Set<Long> own =
        branch.stream().flatMap(some -> some.leaves().stream()).map(Leaf::oid).collect(toSet());
    return own.isEmpty()
        ? this
        : new PageSweep(leaves.stream().filter(leaf -> own.contains(leaf.oid())).toList());
  }

  String survey() {
    return SweepSql.survey(leaves.stream().map(Leaf::oid).toList());
  }

  /** All the pages that a {@link #survey} has found. */
  static Range.Keys all(TextRow survey) {
    return new Range.Keys(at(0), at(survey.number("pages")).past());
  }

  /** The one range of a new backfill, with about how many rows it has. */
  Map<Range, Long> plan() {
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

  /** An estimate. */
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

  /**
   * The statement that begins the next pass, if one is due. The partition has deleted that many
   * rows in all.
   */
  Optional<String> nextPass(
      Transaction transaction, LedgerSql ledger, LedgerEntry.LedgerPartition part, long deleted) {
    TextRow now = transaction.rows(survey()).get(0);
    Map<String, String> files =
        Json.read("{\"files\":" + now.text("files") + "}", Pass.class).orElseThrow().files();
    Optional<Pass> last = part.sweep().flatMap(json -> Json.readWhole(json, Pass.class));
    boolean due =
        last.map(
                pass ->
                    pass.files.keySet().stream()
                        .anyMatch(
                            leaf ->
                                files.containsKey(leaf)
                                    && !Objects.equals(files.get(leaf), pass.files.get(leaf))))
            .orElse(true);
    Range.Keys all = all(now);
    Pass next = new Pass(last.map(Pass::number).orElse(0) + 1, deleted, files);
    return due
        ? Optional.of(SweepSql.begin(ledger, part.number(), all, rows(all), Json.write(next)))
        : Optional.empty();
  }

  /** Before the page's first row. */
  private static RangeEnd.Boundary at(long page) {
    return new RangeEnd.Boundary(List.of("(" + page + ",0)"), false);
  }

  private static long page(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary place
        ? Long.parseLong(("" + place.values().get(0)).replaceAll(",.*|\\D", ""))
        : 0;
  }
}
