package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;

/**
 * The columns by which a lookup finds exactly the rows that Spark considers equal to its values.
 *
 * @param order the order of the rows that one value finds
 */
public record LookupKey(List<KeyField> parts, List<KeyColumn> order) implements Serializable {
  /** How many values one statement looks up. */
  public static final int KEYS_EACH = 1000;

  public static final int EXACT = -1;

  /**
   * Whether the key is one column that is compared as stored, so that {@code = ANY} finds the rows.
   */
  public boolean isPlainList() {
    return parts.size() == 1
        && parts.get(0).spelling().isEmpty()
        && parts.get(0).roundedTo() == EXACT;
  }

  /**
   * One column of a lookup's key.
   *
   * @param spelling where the index's equality is looser than Spark's (citext), SQL for the
   *     column's text, which must equal the value too; else ""
   * @param roundedTo the decimal places to which Spark rounds the column, or {@link #EXACT}
   */
  public record KeyField(KeyColumn column, String spelling, int roundedTo)
      implements Serializable {}
}
