package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;

/**
 * A group of a partitioned table's partitions, small enough for one statement to lock.
 *
 * @param table the relation that the statement names
 * @param slot if that relation is a hash partition, the bounds that it must still have; else ""
 * @param condition selects the group's rows, and lets PostgreSQL prune every other partition
 * @param leaves the group's partitions when the work was planned
 */
public record Branch(String table, String slot, String condition, List<Leaf> leaves)
    implements Serializable {
  /**
   * The most locks in a branch. Sixteen tasks then use a fifth of PostgreSQL's default lock table.
   * A backfill holds each lock in three modes.
   */
  public static final int MOST_LOCKS = 80;

  /** A table that takes more locks than this is split into branches, to stay under 300 in all. */
  public static final int CROWDED = 250;

  @Override
  public String toString() {
    return leaves.isEmpty()
        ? "any other partition"
        : leaves.get(0).sql() + (leaves.size() == 1 ? "" : " and " + (leaves.size() - 1) + " more");
  }
}
