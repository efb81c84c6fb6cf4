package dev.eachbatch.internal.model;

/**
 * A fact that was true of the catalog when a snapshot was taken, and must stay true while it is
 * read.
 *
 * @param number a column's attnum, or 0
 * @param change the error message for when the fact no longer holds
 */
public record CatalogAssertion(Test test, long oid, int number, String expected, String change) {
  /** The kinds of check. If several fail, the first in this order is reported. */
  public enum Test {
    /** A relation still has the expected name. */
    NAME,
    /** A relation's rows are still in the expected file. */
    FILE,
    /** A relation's row in pg_inherits has not been replaced. */
    PARENT,
    /** A child table or a column still has the expected name. */
    PART_NAME,
    COLUMN,
    CHECKS,
    /** A relation has gained no unique index, and no column that the user's SQL names. */
    ADDITIONS,
    VIEW,
    POLICY,
    FUNCTION,
    FORMULA,
    LABELS,
    /** Always fails, because the plan already differs from the snapshot. */
    FAILED;

    /**
     * Whether a mismatch is only a suspicion, which counts if the current catalog has something
     * new.
     */
    public boolean suspects() {
      return this == COLUMN || this == CHECKS || this == ADDITIONS;
    }
  }
}
