package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.List;

/**
 * How values find exactly the rows that Spark holds equal to them.
 *
 * @param order of each value's rows
 */
public record LookupKey(List<KeyField> parts, List<KeyColumn> order) implements Serializable {
  /** The values in one statement. */
  public static final int KEYS_EACH = 1000;

  public static final int EXACT = -1;

  /** Whether its values are one column's, as they are stored. */
  public boolean isPlainList() {
    return parts.size() == 1
        && parts.get(0).spelling().isEmpty()
        && parts.get(0).roundedTo() == EXACT;
  }

  /**
   * One column.
   *
   * @param spelling SQL for its text, which must equal the value too where the index's equality is
   *     looser; or empty
   * @param roundedTo the decimal places at which Spark sees it, or {@link #EXACT}
   */
  public record KeyField(KeyColumn column, String spelling, int roundedTo)
      implements Serializable {}
}
