package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeySplit;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.throttle.BatchSizer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Cuts a backfill into partitions. They end at today's top key, so inserts cannot prolong it. */
final class BackfillSplitter {
  private static final long LONGEST_STEP = 100_000;
  private static final long STEPS_EACH = 16;

  private BackfillSplitter() {}

  /** The partitions in order, with about how many rows each has. None for an empty table. */
  static Map<Range, Long> of(Session session, Definition definition, boolean mayBranch) {
    if (definition.sweep().isPresent()) {
      return ofPages(definition.sweep().get(), definition.branches());
    }
    ResolvedTable target = definition.target();
    long most = target.options().writers();
    Map<Range, Long> parts = new LinkedHashMap<>();
    try {
      if (!mayBranch || definition.branches().isEmpty()) {
        List<Leaf> leaves = definition.kept().map(Branch::leaves).orElse(target.table().leaves());
        parts.putAll(of(session, target, definition.table().in(definition.kept()), leaves, most));
        return parts;
      }
      double all =
          definition.branches().stream().mapToLong(branch -> Leaf.rows(branch.leaves())).sum() + 1;
      for (Branch branch : definition.branches()) {
        WalkSpec table = definition.table().in(Optional.of(branch));
        long rows = Leaf.rows(branch.leaves());
        long shares = Math.round(most * rows / all);
        Map<Range.Keys, Long> ranges =
            shares > 1
                ? of(session, target, table, branch.leaves(), shares)
                : upToTop(session, table).map(keys -> Map.of(keys, rows)).orElse(Map.of());
        ranges.forEach(
            (keys, planned) ->
                parts.put(new Range.InBranch(branch, table.key(), keys, false), planned));
      }
      return parts;
    } catch (PostgresException failure) {
      throw failure.during("Cannot plan a backfill of " + target.table().name());
    }
  }

  private static Optional<Range.Keys> upToTop(Session session, WalkSpec table) {
    return new Walker(session, table.settings(), table.source(), table.key().reversed())
        .first(Range.Keys.ALL)
        .map(top -> new Range.Keys(RangeEnd.OPEN, top.past()));
  }

  private static Map<Range.Keys, Long> of(
      Session session, ResolvedTable target, WalkSpec table, List<Leaf> leaves, long most) {
    Map<Range.Keys, Long> parts = new LinkedHashMap<>();
    Optional<Range.Keys> all = upToTop(session, table);
    if (all.isEmpty()) {
      return parts;
    }
    long batch = target.options().find(Option.BATCH_ROWS).orElse(BatchSizer.FIRST_ROWS);
    long wanted = Math.min(LONGEST_STEP, Leaf.rows(leaves) / most / STEPS_EACH);
    long step = batch * Math.max(1, wanted / batch);
    KeySplit split =
        KeySplit.of(
            session,
            target.table(),
            leaves,
            table,
            all.get(),
            new KeySplit.Sizes(step, 0, most, most));
    Optional<Long> each = split.sampledRows().map(rows -> rows / split.partitions().size());
    for (Partition partition : split.partitions()) {
      parts.put(partition.keys(), each.orElse(partition.batches().size() * step));
    }
    if (each.isEmpty()) {
      // Only the last step is not full.
      Range.Keys last = split.walked().get(split.walked().size() - 1).batch();
      long rows =
          session.rows(table.settings(), table.sql().count(last, step)).get(0).number("rows");
      parts.merge(
          split.partitions().get(split.partitions().size() - 1).keys(), rows - step, Long::sum);
    }
    return parts;
  }

  private static Map<Range, Long> ofPages(PageSweep sweep, List<Branch> branches) {
    Map<Range, Long> parts = new LinkedHashMap<>();
    for (Branch branch : branches) {
      sweep
          .in(Optional.of(branch))
          .plan()
          .forEach(
              (pages, rows) ->
                  parts.put(new Range.InBranch(branch, PageSweep.KEY, pages, false), rows));
    }
    return branches.isEmpty() ? sweep.plan() : parts;
  }
}
