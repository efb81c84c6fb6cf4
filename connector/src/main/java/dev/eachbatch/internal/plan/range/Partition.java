package dev.eachbatch.internal.plan.range;

import dev.eachbatch.internal.model.Range;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;

/**
 * A run of consecutive batches: one task.
 *
 * @param walked false if the ranges may be of any size, and the task walks them as it reads
 */
public record Partition(List<Range> batches, boolean walked) implements Serializable {

  /** Makes a partition of one range of any size, which the task cuts into batches. */
  public static Partition unwalked(Range range) {
    return new Partition(List.of(range), false);
  }

  /** Returns the key range from the first batch to the last. The batches must be key ranges. */
  public Range.Keys keys() {
    return new Range.Keys(
        ((Range.Keys) batches.get(0)).from(), ((Range.Keys) batches.get(batches.size() - 1)).to());
  }

  /** Deals batches into at most {@code most} runs, whose lengths differ by one at most. */
  public static List<Partition> group(List<? extends Range> batches, long most) {
    long count = Math.min(most, batches.size());
    List<Partition> partitions = new ArrayList<>();
    for (long i = 0; i < count; i++) {
      int from = (int) (i * batches.size() / count);
      int to = (int) ((i + 1) * batches.size() / count);
      partitions.add(new Partition(List.copyOf(batches.subList(from, to)), true));
    }
    return partitions;
  }
}
