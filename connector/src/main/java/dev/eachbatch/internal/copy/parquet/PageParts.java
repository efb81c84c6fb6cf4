package dev.eachbatch.internal.copy.parquet;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.LongFunction;

/** Cuts a leaf's pages into parts, where earlier parts were cut if there are any. */
public final class PageParts {
  /** Batches are about 4 MiB, so a part is up to 128 MiB. */
  public static final long MOST_BATCHES = 32;

  /** A table of middling size is cut finer, so that several tasks share it. */
  private static final long LEAST_BATCHES = 8;

  private static final long SHARES = 8;

  private PageParts() {}

  /**
   * Ranges that cover every page once. The last has no end.
   *
   * @param earlierEnd gives the end of an earlier part that begins at a page
   */
  public static List<Range.Pages> of(
      Leaf leaf, long batchRows, LongFunction<Optional<Long>> earlierEnd) {
    long batch = Math.max(1, (long) (batchRows / leaf.rowsPerPage()));
    long most =
        Math.min(
            MOST_BATCHES * batch,
            Math.max(LEAST_BATCHES * batch, (leaf.pages() + SHARES - 1) / SHARES));
    List<Range.Pages> parts = new ArrayList<>();
    for (long from = 0; from != Range.Pages.END; ) {
      long left = leaf.pages() - from;
      long count = (left + most - 1) / most;
      long start = from;
      long to =
          earlierEnd
              .apply(from)
              .filter(end -> end > start && end != Range.Pages.END)
              .orElse(count <= 1 ? leaf.pages() : from + (left + count - 1) / count);
      parts.add(new Range.Pages(leaf, from, to >= leaf.pages() ? Range.Pages.END : to));
      from = parts.get(parts.size() - 1).to();
    }
    return parts;
  }
}
