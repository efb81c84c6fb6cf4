package dev.eachbatch.internal.model;

import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The smallest part of a partitioned table that a statement can read without locking the rest.
 * Usually that is one leaf. Below a hash it is all the leaves, since no range condition prunes
 * those. It has no leaf if no partition takes its values yet.
 *
 * <p>A table's subtrees cover every possible row once, by their bounds. So they stay correct if
 * partitions are attached, detached or split later.
 *
 * @param table the relation that statements name: the table itself, or a hash partition
 * @param slot for a hash partition, the text of its bounds; else ""
 */
public record Subtree(
    String table, String slot, PartitionBounds bounds, List<Leaf> leaves, Optional<Hash> hash) {
  /**
   * A table that is partitioned by hash.
   *
   * @param by the partition key; empty unless it is plain columns that the user may read
   */
  public record Hash(long oid, List<KeyColumn> by, List<Remainder> remainders) {}

  /**
   * One partition of a hash.
   *
   * @param named the partition's subtrees, addressed by its own name; empty if the user lacks the
   *     grants for that
   */
  public record Remainder(long modulus, long remainder, List<Leaf> leaves, List<Subtree> named) {}

  /**
   * Whether this subtree takes the values that no sibling takes, which change as partitions are
   * added.
   */
  public boolean isRest() {
    return bounds.by().isEmpty() && slot.isEmpty();
  }

  public Subtree keeping(Predicate<Leaf> kept) {
    return new Subtree(table, slot, bounds, leaves.stream().filter(kept).toList(), hash);
  }

  /** Splits a hash that takes too many locks into its partitions, if the user may name those. */
  public Stream<Subtree> split() {
    if (Leaf.locks(leaves) <= Branch.MOST_LOCKS
        || hash.isEmpty()
        || hash.get().remainders.get(0).named.isEmpty()) {
      return Stream.of(this);
    }
    Set<Leaf> kept = Set.copyOf(leaves);
    return hash.get().remainders.stream()
        .flatMap(remainder -> remainder.named.stream())
        .map(subtree -> subtree.keeping(kept::contains))
        .flatMap(Subtree::split);
  }
}
