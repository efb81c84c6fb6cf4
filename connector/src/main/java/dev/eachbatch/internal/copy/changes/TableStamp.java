package dev.eachbatch.internal.copy.changes;

import java.util.List;

/**
 * Digests all that gives a table's rows their values, besides the rows. While it stays the same, a
 * row can change only by getting a new xmin. The JSON names are a released format.
 *
 * @param context of the settings, the conditions and the masks
 * @param newestLabel the greatest oid of its enums' labels. A later one is in no row of the copy.
 */
public record TableStamp(long oid, String context, long newestLabel, List<Column> columns) {
  /** One column of the copy. Its type is the one that Spark reads it as, in Spark's SQL. */
  public record Column(String name, String type, String digest) {}
}
