package dev.eachbatch.internal.lookup.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * How keys are looked up in a table that has too many partitions to lock at once.
 *
 * @param branches each is asked for all the keys; none, if one statement is
 * @param keysEach the most keys in a statement
 * @param moves whether an update could move a row of one key from branch to branch
 * @param locks the most that a statement takes
 * @param plannedAt in milliseconds
 */
record LookupRoute(List<Branch> branches, long keysEach, boolean moves, long locks, long plannedAt)
    implements Serializable {
  /** Partitions that are added meanwhile all fall into one branch. */
  private static final Duration FRESH = Duration.ofMinutes(10);

  static LookupRoute of(ResolvedTable target, LookupKey key) {
    Table table = target.table();
    Set<String> names = key.parts().stream().map(part -> part.column().name()).collect(toSet());
    boolean pinned = names.containsAll(table.partitionColumns());
    long now = System.currentTimeMillis();
    if (target.locks() > Branch.CROWDED
        && key.isPlainList()
        && names.equals(table.partitionColumns())) {
      // Each key prunes all but one leaf.
      long each = table.leaves().stream().mapToLong(Leaf::locks).max().orElseThrow();
      return new LookupRoute(List.of(), Math.max(1, 2 * Branch.MOST_LOCKS / each), false, 0, now);
    } else if (!table.crowded() || (!pinned && !key.order().isEmpty())) {
      // Only one statement can put a key's rows in order.
      return new LookupRoute(List.of(), Long.MAX_VALUE, false, target.locks(), now);
    }
    Subtrees subtrees = Subtrees.of(table);
    return new LookupRoute(subtrees.branches(), Long.MAX_VALUE, !pinned, subtrees.mostLocks(), now);
  }

  boolean stale() {
    return !branches.isEmpty() && System.currentTimeMillis() - plannedAt > FRESH.toMillis();
  }

  List<Range> ranges(Range.Values values) {
    List<Range> ranges = new ArrayList<>();
    branches.forEach(branch -> ranges.add(new Range.InBranch(branch, null, values, false)));
    for (var rest = Optional.of(values).filter(all -> branches.isEmpty()); rest.isPresent(); ) {
      Cut<Range.Values> cut = Cut.of(rest.get(), keysEach);
      ranges.add(cut.batch());
      rest = cut.rest();
    }
    return ranges;
  }
}
