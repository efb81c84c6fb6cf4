package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.List;
import java.util.Optional;

/**
 * A key range, cut into partitions: by a sample if the table is large, and else by a walk.
 *
 * @param walked the batches that were found on the way
 * @param sampledRows an estimate, present if the partitions are a sample's and are yet to be walked
 */
public record KeySplit(
    List<Partition> partitions, List<Cut<Range.Keys>> walked, Optional<Long> sampledRows) {
  /**
   * Below this many rows, the driver walks the whole key in about the time that a sample takes from
   * disk.
   */
  static final long LARGE = 1_000_000;

  /**
   * The sizes to aim at.
   *
   * @param walkFirst how many batches are walked before a sample is considered
   * @param sampled how many partitions a sample gives
   * @param most how many partitions a walk gives at most
   */
  public record Sizes(long batchRows, long walkFirst, long sampled, long most) {
    /**
     * Walks first unless the key is unique and covers the table: the table's size says nothing of a
     * narrowed key's, and only a walk finds oversized values.
     */
    public static Sizes of(WalkSpec walk, long batchRows, long sampled, long most) {
      boolean plain =
          walk.key().unique()
              && walk.key().narrowing().isEmpty()
              && walk.source().indexed().isEmpty();
      return new Sizes(batchRows, plain ? 0 : LARGE / batchRows, sampled, most);
    }
  }

  public static KeySplit of(
      Session session,
      Table table,
      List<Leaf> leaves,
      WalkSpec walk,
      Range.Keys range,
      Sizes sizes) {
    Walker walker = walk.walker(session);
    List<Cut<Range.Keys>> cuts = walker.batches(range, sizes.batchRows(), sizes.walkFirst());
    Optional<Range.Keys> rest =
        cuts.isEmpty() ? Optional.of(range) : cuts.get(cuts.size() - 1).rest();
    Optional<SampledSplits> sample =
        rest.flatMap(
            more -> SampledSplits.of(session, table, walk, leaves, range, sizes.sampled()));
    if (sample.isPresent()) {
      return new KeySplit(
          sample.get().ranges().stream().map(Partition::unwalked).toList(),
          cuts,
          sample.map(SampledSplits::rows));
    }
    rest.ifPresent(more -> cuts.addAll(walker.batches(more, sizes.batchRows(), Long.MAX_VALUE)));
    return of(cuts, sizes.most());
  }

  /**
   * Groups batches that a caller has walked. If the range goes on after them, the last partition
   * takes the rest.
   */
  public static KeySplit of(List<Cut<Range.Keys>> cuts, long most) {
    List<Partition> partitions = Partition.group(cuts.stream().map(Cut::batch).toList(), most);
    cuts.get(cuts.size() - 1)
        .rest()
        .ifPresent(
            rest -> {
              RangeEnd from = partitions.remove(partitions.size() - 1).keys().from();
              partitions.add(Partition.unwalked(new Range.Keys(from, rest.to())));
            });
    return new KeySplit(partitions, cuts, Optional.empty());
  }
}
