package dev.eachbatch.internal.plan.branch;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Subtree;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.commons.collections4.ListUtils;

/** Parts of a partitioned table, to be grouped into the branches that statements read. */
public record Subtrees(List<Subtree> all) {
  /**
   * Returns all of a table. A large hash is split into its partitions, if the user may name them.
   */
  public static Subtrees of(Table table) {
    return new Subtrees(table.subtrees()).split();
  }

  /** Returns the largest subtree that is not locked, to stand for the table in an EXPLAIN. */
  public static Optional<Branch> typical(Table table) {
    return of(table).typical();
  }

  public Optional<Branch> typical() {
    return all.stream()
        .filter(subtree -> !subtree.leaves().isEmpty())
        .max(
            Comparator.comparing(
                    (Subtree subtree) -> subtree.leaves().stream().noneMatch(Leaf::busy))
                .thenComparing(subtree -> Leaf.rows(subtree.leaves())))
        .map(subtree -> new Subtrees(List.of(subtree)).branch());
  }

  public Subtrees split() {
    return new Subtrees(all.stream().flatMap(Subtree::split).toList());
  }

  /**
   * Splits as {@link #split} does, but only if changing the partitions by name acts as changing
   * their parent does.
   */
  public Subtrees splitToChange(Session session, Table table) {
    Subtrees split = split();
    List<String> named =
        split.all().stream()
            .filter(subtree -> !subtree.slot().isEmpty())
            .map(Subtree::table)
            .distinct()
            .toList();
    return named.isEmpty()
            || !session.rows(PartitionSql.changeableByName(table.oid(), named)).isEmpty()
        ? split
        : this;
  }

  public Subtrees where(Predicate<Subtree> kept) {
    return new Subtrees(all.stream().filter(kept).toList());
  }

  public List<Leaf> leaves() {
    return all.stream().flatMap(subtree -> subtree.leaves().stream()).toList();
  }

  /** Whether one statement on all these subtrees would take too many locks. */
  public boolean crowded() {
    return Leaf.locks(leaves()) > Branch.CROWDED;
  }

  /** Groups consecutive subtrees so that each group takes few locks. */
  public List<Subtrees> groups() {
    return groups(Long.MAX_VALUE);
  }

  /** Groups by locks, and so that a group of several subtrees has at most {@code mostRows} rows. */
  public List<Subtrees> groups(long mostRows) {
    List<Subtrees> groups = new ArrayList<>();
    long locks = 0;
    long rows = 0;
    int start = 0;
    for (int i = 0; i < all.size(); i++) {
      Subtree next = all.get(i);
      long moreLocks = Leaf.locks(next.leaves());
      long moreRows = Leaf.rows(next.leaves());
      boolean full =
          moreLocks > 0
              && locks > 0
              && (locks + moreLocks > Branch.MOST_LOCKS || rows + moreRows > mostRows);
      if (full || !next.table().equals(all.get(start).table())) {
        groups.add(new Subtrees(all.subList(start, i)));
        start = i;
        locks = 0;
        rows = 0;
      }
      locks += moreLocks;
      rows += moreRows;
    }
    return all.isEmpty()
        ? groups
        : ListUtils.union(groups, List.of(new Subtrees(all.subList(start, all.size()))));
  }

  public List<Branch> branches() {
    return groups().stream().map(Subtrees::branch).toList();
  }

  /** Returns the most locks that one of the {@link #groups} takes. */
  public long mostLocks() {
    return groups().stream().mapToLong(group -> Leaf.locks(group.leaves())).max().orElse(0);
  }

  /** Turns one of the {@link #groups} into the branch that a statement reads. */
  public Branch branch() {
    return new Branch(all.get(0).table(), all.get(0).slot(), condition(), leaves());
  }

  /** Returns the condition that selects these subtrees' rows. They must all name the same table. */
  public String condition() {
    return PartitionSql.within(all.stream().map(Subtree::bounds).toList());
  }
}
