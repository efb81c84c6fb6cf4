package dev.eachbatch.internal.read;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.apache.commons.collections4.ListUtils;

/** Cuts leaves into batches of pages. Small leaves share a batch, as far as locks allow. */
public final class PageRanges {
  private PageRanges() {}

  static List<Range> of(List<Leaf> leaves, long batchRows) {
    List<Range> batches = new ArrayList<>();
    List<Leaf> small = new ArrayList<>();
    for (Leaf leaf : leaves) {
      boolean large = Leaf.rows(List.of(leaf)) > batchRows;
      if (!small.isEmpty() && (large || !joins(small, leaf, batchRows))) {
        batches.add(range(small));
        small.clear();
      }
      if (!large) {
        small.add(leaf);
        continue;
      }
      for (Optional<Range.Pages> rest = Optional.of(Range.Pages.all(leaf)); rest.isPresent(); ) {
        Cut<Range.Pages> cut = Cut.of(rest.get(), batchRows, leaf.pages());
        batches.add(cut.batch());
        rest = cut.rest();
      }
    }
    return small.isEmpty() ? batches : ListUtils.union(batches, List.of(range(small)));
  }

  /** Returns the most locks of one batch. Leaves that pruning cannot tell apart are all locked. */
  public static long locks(List<Leaf> leaves) {
    return leaves.stream()
        .filter(leaf -> !leaf.direct())
        .collect(groupingBy(Leaf::constraint))
        .values()
        .stream()
        .mapToLong(Leaf::locks)
        .max()
        .orElse(0);
  }

  private static boolean joins(List<Leaf> small, Leaf next, long batchRows) {
    List<Leaf> all = ListUtils.union(small, List.of(next));
    // Leaves with the same constraint are locked together anyway.
    Set<String> constraints =
        all.stream().map(leaf -> leaf.direct() ? leaf.sql() : leaf.constraint()).collect(toSet());
    return Leaf.rows(all) <= batchRows
        && (constraints.size() == 1 || Leaf.locks(all) <= Branch.MOST_LOCKS);
  }

  private static Range range(List<Leaf> small) {
    return small.size() == 1 ? Range.Pages.all(small.get(0)) : new Range.Leaves(List.copyOf(small));
  }
}
