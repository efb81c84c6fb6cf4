package dev.eachbatch.internal.model;

/**
 * Something that was so in the catalog at a snapshot's moment, and must still be.
 *
 * @param number of a column, or 0
 * @param change what has happened if it is no longer so
 */
public record CatalogAssertion(Test test, long oid, int number, String expected, String change) {
  /** How to tell. When several fail, the first names the cause. */
  public enum Test {
    /** A relation has the expected name. */
    NAME,
    /** Its rows are in the expected file. */
    FILE,
    /** Its row in pg_inherits has not been replaced. */
    PARENT,
    /** An heir, or a column, has the expected name. */
    PART_NAME,
    COLUMN,
    CHECKS,
    /** It has no unique index, and no column that the user's SQL names, that it did not have. */
    ADDITIONS,
    VIEW,
    POLICY,
    FUNCTION,
    FORMULA,
    LABELS,
    /** The plan already differs from the snapshot. */
    FAILED;

    /** Whether a failure counts only if the present catalog has more than was expected. */
    public boolean suspects() {
      return this == COLUMN || this == CHECKS || this == ADDITIONS;
    }
  }
}
