package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Partition;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/**
 * A range of up to about 128 MiB of one table, which one task reads from start to end.
 *
 * @param rows an estimate
 * @param bytes an estimate of its size on the server's disk
 */
public record TableSlice(TableRead table, Partition ranges, long rows, long bytes)
    implements Serializable {
  /** Returns the slice's range of pages, unless the table is read by keys or in one statement. */
  public Optional<Range.Pages> pages() {
    return Optional.ofNullable(
        !ranges.walked() && ranges.batches().get(0) instanceof Range.Pages pages ? pages : null);
  }

  public Amount size() {
    return new Amount(rows, 1, bytes);
  }

  /** Returns the same range, to be read with another statement. */
  public TableSlice asking(TableRead other) {
    return new TableSlice(other, ranges, rows, bytes);
  }

  /**
   * Splits slices into up to that many runs of about equal size. Neighbours stay together, as their
   * keys do.
   */
  public static List<List<TableSlice>> split(List<TableSlice> slices, long count) {
    long total = slices.stream().mapToLong(slice -> slice.bytes() + 1).sum();
    Map<Long, List<TableSlice>> runs = new TreeMap<>();
    long before = 0;
    for (TableSlice slice : slices) {
      runs.computeIfAbsent(
              (before + slice.bytes() / 2) * count / total, unused -> new ArrayList<>())
          .add(slice);
      before += slice.bytes() + 1;
    }
    return List.copyOf(runs.values());
  }
}
