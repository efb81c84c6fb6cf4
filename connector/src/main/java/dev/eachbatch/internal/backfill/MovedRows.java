package dev.eachbatch.internal.backfill;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.walk.StepSizer;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.io.Serializable;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds out, by a {@link Census}, whether an update has moved a row to another partition and so
 * past a backfill.
 *
 * @param identity the places in the key of the columns that the table is not partitioned by
 */
record MovedRows(List<Integer> identity) implements Serializable {
  private static final long STEP_ROWS = 50_000;

  /**
   * Empty if a row keeps its place in the walk when it moves, or nothing in its key would tell it
   * from a new row.
   */
  static Optional<MovedRows> of(Definition definition) {
    Set<String> by = new HashSet<>(definition.target().table().partitionColumns());
    definition
        .target()
        .table()
        .partitionColumns()
        .forEach(column -> by.addAll(SqlText.names(column)));
    List<KeyColumn> key = definition.table().key().columns();
    List<Integer> identity =
        IntStream.range(0, key.size())
            .filter(i -> key.get(i).inputs().noneMatch(by::contains))
            .boxed()
            .toList();
    return Optional.of(new MovedRows(identity))
        .filter(
            unused ->
                definition.sweep().isEmpty()
                    && !identity.isEmpty()
                    && (identity.size() < key.size() || !definition.branches().isEmpty()));
  }

  /**
   * Whether the two largest partitions begin with some of the same identities, as with one row a
   * day for each device. A row that goes and one that comes would then look like a move.
   */
  boolean repeat(Session session, Definition definition) {
    Table table = definition.target().table();
    List<Leaf> largest =
        table.leaves().stream()
            .filter(leaf -> leaf.pages() > 0)
            .sorted(Comparator.comparing(Leaf::pages).reversed())
            .limit(2)
            .toList();
    return table.hasCtid()
        && largest.size() == 2
        && !session
            .rows(definition.table().settings(), sql(definition.table(), null).shared(largest))
            .isEmpty();
  }

  CensusSql sql(WalkSpec table, @Nullable Long newest) {
    return new CensusSql(table.source(), table.key(), identity, Optional.ofNullable(newest));
  }

  /** The rows of {@link CensusSql#sums}, a step at a time. */
  void scan(
      Session session,
      WalkSpec table,
      Range.Keys range,
      @Nullable Long newest,
      Consumer<List<TextRow>> sums) {
    steps(
        session,
        table,
        range,
        step -> sums.accept(session.rows(table.settings(), sql(table, newest).sums(step))));
  }

  /** Fails if a row that the backfill wants has moved past it. All of its partitions have ended. */
  void verify(Session session, Definition definition, LedgerSql ledger, List<Watch> watches) {
    Census census = new Census();
    watches.forEach(watch -> census.add(requireNonNull(watch.census())));
    if (census.even()) {
      return;
    }
    Long newest = watches.get(0).newest();
    definition
        .walks()
        .forEach(table -> scan(session, table, Range.Keys.ALL, newest, census::atEnd));
    List<Integer> buckets =
        census.moved(identity.size() < definition.table().key().columns().size());
    // If where has become false for all of them, none is left, and none could be changed again.
    for (WalkSpec table : buckets.isEmpty() ? List.<WalkSpec>of() : definition.walks()) {
      steps(
          session,
          table,
          Range.Keys.ALL,
          step -> {
            if (!session
                .rows(definition.settings(), sql(table, newest).wanted(step, buckets))
                .isEmpty()) {
              throw Errors.changed(
                  "Backfill \"%s\" is not done: since it began, an update of (%s) has moved rows of %s past it, so they were changed twice or not at all. restart() it with a where that is false for a row that is done. Or mend those rows yourself, and then run: %s;",
                  ledger.name(),
                  String.join(", ", new TreeSet<>(definition.target().table().partitionColumns())),
                  table.name(),
                  new WatchSql(ledger).forget());
            }
          });
    }
  }

  private static void steps(
      Session session, WalkSpec table, Range.Keys range, Consumer<Range.Keys> work) {
    Walker walker = table.walker(session);
    StepSizer sizer = new StepSizer(table.settings().timeout(), session.link()::elapsed);
    for (Optional<Range.Keys> rest = Optional.of(range); rest.isPresent(); ) {
      Range.Keys left = rest.get();
      rest =
          sizer.take(
              STEP_ROWS,
              rows -> {
                Cut<Range.Keys> cut = walker.cut(left, rows);
                work.accept(cut.batch());
                return cut.rest();
              });
    }
  }
}
