package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.range.Partition;
import java.io.Serializable;
import java.util.Optional;

/**
 * Up to about 128 MiB of a table, which one task reads at a go.
 *
 * @param rows an estimate, as are the bytes on the server's disk
 */
public record TableSlice(TableRead table, Partition ranges, long rows, long bytes)
    implements Serializable {
  /** Its pages, if it is a range of those that its task cuts into batches. */
  public Optional<Range.Pages> pages() {
    return Optional.ofNullable(
        !ranges.walked() && ranges.batches().get(0) instanceof Range.Pages pages ? pages : null);
  }

  /** The same ranges, with something else asked of them. */
  public TableSlice asking(TableRead other) {
    return new TableSlice(other, ranges, rows, bytes);
  }
}
