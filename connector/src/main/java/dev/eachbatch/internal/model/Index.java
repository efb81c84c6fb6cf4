package dev.eachbatch.internal.model;

import java.util.Comparator;
import java.util.List;

/**
 * A valid index whose columns the user may read.
 *
 * @param columns the key columns, without those of INCLUDE
 * @param ordered true for a btree, false for a hash index
 * @param unique whether it is declared UNIQUE, which allows repeated NULLs: see {@link
 *     Table#isUnique}
 * @param predicate the WHERE of a partial index, or ""
 */
public record Index(
    List<KeyColumn> columns, boolean ordered, boolean unique, boolean primary, String predicate) {

  /** Sorts the primary key first, and then the unique indexes. */
  public static final Comparator<Index> STRICTEST_FIRST =
      Comparator.comparing((Index index) -> !index.primary).thenComparing(index -> !index.unique);

  public boolean partial() {
    return !predicate.isEmpty();
  }

  /** Whether the index has every row, in order. */
  public boolean walkable() {
    return ordered && !partial();
  }

  /**
   * Returns the index as seen across leaves that each have their own copy: still the best key to
   * walk, but no longer unique.
   */
  public Index asShared() {
    return new Index(columns, ordered, false, primary, predicate);
  }

  public Index notUnique() {
    return new Index(columns, ordered, false, false, predicate);
  }
}
