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

/** Some of a partitioned table, to be grouped into the branches that statements read. */
public record Subtrees(List<Subtree> all) {
  /** All of a table, with the partitions of a large hash by name where that is allowed. */
  public static Subtrees of(Table table) {
    return new Subtrees(table.subtrees()).split();
  }

  /** One large leaf that is not locked, to stand for all in an EXPLAIN. */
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
   * Like {@link #split}, unless a change of that table's partitions by name would differ from one
   * through it.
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

  /** Whether one statement on them all takes too many locks. */
  public boolean crowded() {
    return Leaf.locks(leaves()) > Branch.CROWDED;
  }

  /** Runs of them that take few locks each. */
  public List<Subtrees> groups() {
    return groups(Long.MAX_VALUE);
  }

  /** Likewise, and each has at most that many rows unless it is one subtree. */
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

  /** The most locks that one of those takes. */
  public long mostLocks() {
    return groups().stream().mapToLong(group -> Leaf.locks(group.leaves())).max().orElse(0);
  }

  /** One of the {@link #groups}, as its statement reads it. */
  public Branch branch() {
    return new Branch(all.get(0).table(), all.get(0).slot(), condition(), leaves());
  }

  /** Picks their rows, if they all name the same table. */
  public String condition() {
    return PartitionSql.within(all.stream().map(Subtree::bounds).toList());
  }
}
