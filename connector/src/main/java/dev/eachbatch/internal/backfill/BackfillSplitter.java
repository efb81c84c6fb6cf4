package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.range.Partition;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.walk.KeySplit;
import dev.eachbatch.internal.walk.WalkSpec;
import dev.eachbatch.internal.walk.Walker;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/** Cuts a backfill into partitions. They end at today's top key, so inserts cannot prolong it. */
final class BackfillSplitter {
  private static final long LONGEST_STEP = 100_000;
  private static final long STEPS_EACH = 16;

  private BackfillSplitter() {}

  /** The partitions in key order, with about how many rows each has. None for an empty table. */
  public static Map<Range.Keys, Long> of(Session session, Definition definition) {
    ResolvedTable target = definition.target();
    WalkSpec table = definition.table();
    Map<Range.Keys, Long> parts = new LinkedHashMap<>();
    try {
      Optional<RangeEnd.Boundary> top =
          new Walker(session, table.settings(), table.source(), table.key().reversed())
              .first(Range.Keys.ALL);
      if (top.isEmpty()) {
        return parts;
      }
      Range.Keys all = new Range.Keys(RangeEnd.OPEN, top.get().past());
      long most = target.options().writers();
      long batch = target.options().find(Option.BATCH_ROWS).orElse(BatchSizer.FIRST_ROWS);
      long wanted = Math.min(LONGEST_STEP, target.table().rows() / most / STEPS_EACH);
      long step = batch * Math.max(1, wanted / batch);
      KeySplit.Sizes sizes = new KeySplit.Sizes(step, 0, most, most);
      KeySplit split =
          KeySplit.of(session, target.table(), target.table().leaves(), table, all, sizes);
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
    } catch (PostgresException failure) {
      throw failure.during("Cannot plan a backfill of " + table.name());
    }
  }
}
