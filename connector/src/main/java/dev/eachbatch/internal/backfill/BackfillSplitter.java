package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.range.Cut;
import dev.eachbatch.internal.range.Partition;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.walk.SampledSplits;
import dev.eachbatch.internal.walk.WalkSpec;
import dev.eachbatch.internal.walk.Walker;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Cuts a backfill's key into partitions, up to the top key as it is now, so that inserts cannot
 * keep it going.
 */
public final class BackfillSplitter {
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

      Optional<SampledSplits> splits =
          SampledSplits.of(session, target, table, target.table().leaves(), all, most);
      if (splits.isPresent()) {
        splits
            .get()
            .ranges()
            .forEach(range -> parts.put(range, splits.get().rows() / splits.get().ranges().size()));
        return parts;
      }
      long batch = target.options().find(Option.BATCH_ROWS).orElse(BatchSizer.FIRST_ROWS);
      long step =
          batch
              * Math.max(
                  1, Math.min(LONGEST_STEP, target.table().rows() / most / STEPS_EACH) / batch);
      List<Range.Keys> steps =
          table.walker(session).batches(all, step, Long.MAX_VALUE).stream()
              .map(Cut::batch)
              .toList();
      Range.Keys last = steps.get(steps.size() - 1);
      long lacking =
          step
              - session.rows(table.settings(), table.sql().count(last, step)).get(0).number("rows");
      for (Partition partition : Partition.group(steps, most)) {
        List<Range> run = partition.batches();
        Range.Keys end = (Range.Keys) run.get(run.size() - 1);
        parts.put(
            new Range.Keys(((Range.Keys) run.get(0)).from(), end.to()),
            run.size() * step - (end.equals(last) ? lacking : 0));
      }
      return parts;
    } catch (PostgresException failure) {
      throw failure.during("Cannot plan a backfill of " + table.name());
    }
  }
}
