package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;

/**
 * A relation that holds rows: a plain table, a leaf partition, or a member of an inheritance tree.
 *
 * @param sql the qualified name
 * @param direct whether the user sees the same rows by the leaf's own name as through its parent
 * @param constraint a condition that all its rows meet and that prunes other leaves, or ""
 * @param locks how many locks a statement takes on it: one, and one for each index
 * @param busy whether another transaction had it locked, so that its size is only a guess
 */
public record Leaf(
    long oid,
    String sql,
    long pages,
    double rowsPerPage,
    boolean direct,
    String constraint,
    int locks,
    boolean busy)
    implements Serializable {
  public Leaf withMoreLocks(int more) {
    return new Leaf(oid, sql, pages, rowsPerPage, direct, constraint, locks + more, busy);
  }

  public Leaf withRowsPerPage(double density) {
    return new Leaf(oid, sql, pages, density, direct, constraint, locks, busy);
  }

  /** Estimates the rows in these leaves. */
  public static long rows(List<Leaf> leaves) {
    return (long) leaves.stream().mapToDouble(leaf -> leaf.pages * leaf.rowsPerPage).sum();
  }

  public static long locks(List<Leaf> leaves) {
    return leaves.stream().mapToLong(Leaf::locks).sum();
  }
}
