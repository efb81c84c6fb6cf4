package dev.eachbatch.internal.lookup;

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
 * How a lookup keeps its locks few, in a table with too many partitions to lock at once.
 *
 * @param branches the branches that are each asked for all keys; empty if the whole table is asked
 * @param keysEach the most keys in one statement
 * @param rowsMayMove whether an update could move a key's row from one branch to another
 * @param locks the most locks that one statement takes
 * @param plannedAt when the route was made, in epoch milliseconds
 */
public record LookupRoute(
    List<Branch> branches, long keysEach, boolean rowsMayMove, long locks, long plannedAt)
    implements Serializable {
  /** A route is renewed after this time, since all newer partitions fall into one branch. */
  private static final Duration FRESH = Duration.ofMinutes(10);

  public static LookupRoute of(ResolvedTable target, LookupKey key) {
    Table table = target.table();
    Set<String> names = key.parts().stream().map(part -> part.column().name()).collect(toSet());
    boolean pinned = names.containsAll(table.partitionColumns());
    long now = System.currentTimeMillis();
    if (target.locks() > Branch.CROWDED
        && key.isPlainList()
        && names.equals(table.partitionColumns())) {
      // Each key prunes all leaves but one, so few keys mean few locks.
      long each = table.leaves().stream().mapToLong(Leaf::locks).max().orElseThrow();
      return new LookupRoute(List.of(), Math.max(1, 2 * Branch.MOST_LOCKS / each), false, 0, now);
    } else if (!table.crowded() || (!pinned && !key.order().isEmpty())) {
      // An order needs one statement, if a key's rows may lie in several partitions.
      return new LookupRoute(List.of(), Long.MAX_VALUE, false, target.locks(), now);
    }
    Subtrees subtrees = Subtrees.of(table);
    return new LookupRoute(subtrees.branches(), Long.MAX_VALUE, !pinned, subtrees.mostLocks(), now);
  }

  public boolean stale() {
    return !branches.isEmpty() && System.currentTimeMillis() - plannedAt > FRESH.toMillis();
  }

  public List<Range> ranges(Range.Values values) {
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
