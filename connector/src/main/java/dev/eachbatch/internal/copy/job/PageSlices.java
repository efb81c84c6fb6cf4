package dev.eachbatch.internal.copy.job;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongFunction;

/** Cuts a leaf's pages into slices, at the same pages as an earlier export if there was one. */
public final class PageSlices {
  /** Batches are about 4 MiB, so a slice is up to 128 MiB. */
  public static final long MOST_BATCHES = 32;

  /** A table of middling size gets slices as small as this, so that several tasks share it. */
  private static final long LEAST_BATCHES = 8;

  private static final long LEAST_SLICES = 8;

  private PageSlices() {}

  /**
   * Returns ranges that cover every page once. The last one has no end.
   *
   * @param earlierEnd gives the end of the earlier slice that began at a page, if there was one
   */
  public static List<Range.Pages> of(
      Leaf leaf, long batchRows, LongFunction<Optional<Long>> earlierEnd) {
    long batch = Math.max(1, (long) (batchRows / leaf.rowsPerPage()));
    long most =
        Math.min(
            MOST_BATCHES * batch,
            Math.max(LEAST_BATCHES * batch, (leaf.pages() + LEAST_SLICES - 1) / LEAST_SLICES));
    List<Range.Pages> slices = new ArrayList<>();
    for (long from = 0; from != Range.Pages.END; ) {
      long left = leaf.pages() - from;
      long count = (left + most - 1) / most;
      long start = from;
      long to =
          earlierEnd
              .apply(from)
              .filter(end -> end > start && end != Range.Pages.END)
              .orElse(count <= 1 ? leaf.pages() : from + (left + count - 1) / count);
      slices.add(new Range.Pages(leaf, from, to >= leaf.pages() ? Range.Pages.END : to));
      from = slices.get(slices.size() - 1).to();
    }
    return slices;
  }
}
