package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.walk.KeyOrderSql;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.plan.walk.KeySplit;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.throttle.BatchSizer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Cuts a backfill into partitions. They end at today's top key, so inserts cannot prolong the
 * backfill.
 */
record BackfillSplitter(Session session, Definition definition) {
  private static final long LONGEST_STEP = 100_000;
  private static final long STEPS_EACH = 16;

  /** The partitions in order, with about how many rows each has. An empty table has none. */
  Map<Range, Long> split() {
    try {
      if (definition.stableKey().isPresent()) {
        return betweenIds(definition.stableKey().get());
      }
      Map<Range, Long> partitions = new LinkedHashMap<>();
      double all =
          1.0
              + definition.reach().stream()
                  .mapToLong(branch -> Leaf.rows(definition.leavesOf(branch)))
                  .sum();
      for (Optional<Branch> branch : definition.reach()) {
        long most = Math.round(tasks() * Leaf.rows(definition.leavesOf(branch)) / all);
        Map<Range.Keys, Long> ranges =
            definition
                .sweep()
                .map(sweep -> sweep.in(branch).plan())
                .orElseGet(
                    () ->
                        definition.branches().isEmpty()
                            ? ranges(branch, tasks())
                            : most > 1 ? ranges(branch, most) : oneRange(branch));
        ranges.forEach(
            (keys, planned) ->
                partitions.put(
                    definition.branches().isEmpty()
                        ? keys
                        : new Range.InBranch(
                            branch.orElseThrow(), definition.table().key(), keys, false),
                    planned));
      }
      return partitions;
    } catch (PostgresException failure) {
      throw failure.during("Cannot plan a backfill of " + definition.table().name());
    }
  }

  /**
   * Partitions that each span all the branches and end between two ids, so that no move takes a row
   * from one to another.
   */
  private Map<Range, Long> betweenIds(StableKey stable) {
    WalkSpec table = definition.table();
    List<RangeEnd.Boundary> ends = new ArrayList<>();
    List<Long> rows = new ArrayList<>();
    for (Optional<Branch> branch : definition.reach()) {
      ranges(branch, tasks())
          .forEach(
              (keys, planned) -> {
                ends.add(gapNear(stable, branch, (RangeEnd.Boundary) keys.to()));
                rows.add(planned);
              });
    }
    // The row with the top key may have moved while the branches were walked one by one.
    for (RangeEnd.Boundary top :
        definition.branches().isEmpty() ? List.<RangeEnd.Boundary>of() : tops()) {
      ends.add(stable.gapAfter(top));
      rows.add(0L);
    }
    List<Integer> order =
        ends.isEmpty()
            ? List.of()
            : session
                .rows(
                    table.settings().sorting(),
                    KeyOrderSql.first(table.source(), table.key(), ends, ends.size()))
                .stream()
                .map(row -> (int) row.number("place"))
                .toList();
    return group(
        order.stream().map(ends::get).toList(), order.stream().map(rows::get).toList(), tasks());
  }

  /**
   * Joins neighbouring ranges, given by their sorted ends and their rows, into at most that many of
   * about the same size.
   */
  static Map<Range, Long> group(List<RangeEnd.Boundary> ends, List<Long> rows, long most) {
    Map<Range, Long> partitions = new LinkedHashMap<>();
    double each = rows.stream().mapToDouble(Long::doubleValue).sum() / most;
    RangeEnd from = RangeEnd.OPEN;
    long before = 0;
    long own = 0;
    for (int i = 0; i < ends.size(); i++) {
      own += rows.get(i);
      RangeEnd.Boundary end = ends.get(i);
      if (i == ends.size() - 1) {
        partitions.put(new Range.Keys(from, end.past()), own);
      } else if (!end.equals(ends.get(i + 1))
          && partitions.size() + 1 < most
          && before + own + rows.get(i + 1) / 2.0 >= each * (partitions.size() + 1)) {
        partitions.put(new Range.Keys(from, end), own);
        from = end;
        before += own;
        own = 0;
      }
    }
    return partitions;
  }

  private RangeEnd.Boundary gapNear(
      StableKey stable, Optional<Branch> branch, RangeEnd.Boundary end) {
    WalkSpec table = definition.table().in(branch);
    RangeEnd.Boundary key = new RangeEnd.Boundary(end.values(), false);
    RangeEnd.Boundary gap = stable.gapAfter(key);
    boolean far =
        stable.isPrefix()
            && count(table, new Range.Keys(key, gap), BatchCutter.MOST_SHARING + 1)
                > BatchCutter.MOST_SHARING;
    return far ? key : gap;
  }

  /** The top key of each branch, all at one moment. */
  private List<RangeEnd.Boundary> tops() {
    WalkSpec table = definition.table();
    WalkSpec backward =
        new WalkSpec(table.name(), table.source(), table.key().reversed(), table.settings());
    KeyQueries queries = new KeyQueries(backward.key());
    while (true) {
      try {
        return Retries.run(
            () ->
                OneSnapshot.read(
                    session,
                    table.settings(),
                    snapshot ->
                        definition.reach().stream()
                            .flatMap(
                                branch ->
                                    new BatchCutter(backward.in(branch), queries, snapshot::rows)
                                        .first(Range.Keys.ALL).stream())
                            .toList()));
      } catch (PostgresException failure) {
        if (!queries.learns(failure)) {
          throw failure;
        }
      }
    }
  }

  /** One range up to a branch's top key; none if the branch is empty. */
  private Map<Range.Keys, Long> oneRange(Optional<Branch> branch) {
    WalkSpec table = definition.table().in(branch);
    return new Walker(session, table.settings(), table.source(), table.key().reversed())
        .first(Range.Keys.ALL)
        .map(
            top ->
                Map.of(
                    new Range.Keys(RangeEnd.OPEN, top.past()),
                    Leaf.rows(definition.leavesOf(branch))))
        .orElse(Map.of());
  }

  private Map<Range.Keys, Long> ranges(Optional<Branch> branch, long most) {
    Map<Range.Keys, Long> ranges = new LinkedHashMap<>();
    WalkSpec table = definition.table().in(branch);
    List<Leaf> leaves = definition.leavesOf(branch);
    long batch =
        definition.target().options().find(Option.BATCH_ROWS).orElse(BatchSizer.FIRST_ROWS);
    long step =
        batch * Math.max(1, Math.min(LONGEST_STEP, Leaf.rows(leaves) / most / STEPS_EACH) / batch);
    for (Range.Keys all : oneRange(branch).keySet()) {
      KeySplit split =
          KeySplit.of(
              session,
              definition.target().table(),
              leaves,
              table,
              all,
              new KeySplit.Sizes(step, 0, most, most));
      Optional<Long> each = split.sampledRows().map(rows -> rows / split.partitions().size());
      split
          .partitions()
          .forEach(
              partition ->
                  ranges.put(partition.keys(), each.orElse(partition.batches().size() * step)));
      if (each.isEmpty()) {
        // Only the last step is not full.
        long rows = count(table, split.walked().get(split.walked().size() - 1).batch(), step);
        ranges.merge(
            split.partitions().get(split.partitions().size() - 1).keys(), rows - step, Long::sum);
      }
    }
    return ranges;
  }

  private long count(WalkSpec table, Range.Keys range, long most) {
    return session.rows(table.settings(), table.sql().count(range, most)).get(0).number("rows");
  }

  private long tasks() {
    return definition.target().options().writers();
  }
}
