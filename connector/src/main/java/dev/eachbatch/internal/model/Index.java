package dev.eachbatch.internal.model;

import java.util.Comparator;
import java.util.List;

/**
 * A valid index whose columns the user may read.
 *
 * @param columns its key columns, without those of INCLUDE
 * @param ordered true for a btree, false for a hash index
 * @param unique as declared, which alone proves little: see {@link Table#isUnique}
 * @param predicate the WHERE of a partial index, or empty
 */
public record Index(
    List<KeyColumn> columns, boolean ordered, boolean unique, boolean primary, String predicate) {

  /** The primary key first, and then the unique ones. */
  public static final Comparator<Index> STRICTEST_FIRST =
      Comparator.comparing((Index index) -> !index.primary).thenComparing(index -> !index.unique);

  public boolean partial() {
    return !predicate.isEmpty();
  }

  /** Whether every row is in it, in order. */
  public boolean walkable() {
    return ordered && !partial();
  }

  /** What is left of it when each leaf has its own: still the best key, but proof of nothing. */
  public Index asShared() {
    return new Index(columns, ordered, false, primary, predicate);
  }

  public Index notUnique() {
    return new Index(columns, ordered, false, false, predicate);
  }
}
