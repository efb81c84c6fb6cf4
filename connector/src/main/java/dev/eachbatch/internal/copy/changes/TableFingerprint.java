package dev.eachbatch.internal.copy.changes;

import java.util.List;

/**
 * The digests that a copy stores of a {@link TableDefinition}. While they stay the same, a row can
 * change only by getting a new xmin. The JSON names are a stored format.
 *
 * @param context a digest of the settings and the conditions, followed by one of the masks
 * @param newestLabel the greatest oid of an enum label. A later label is in no row of the copy.
 */
public record TableFingerprint(
    long oid, String context, long newestLabel, List<ColumnDigest> columns) {
  /** An export of format version 1 stored no fingerprint of this kind. */
  public static final TableFingerprint UNKNOWN = new TableFingerprint(0, "", 0, List.of());

  /** One column of the copy, with the type that it is read as, in Spark SQL. */
  public record ColumnDigest(String name, String type, String digest) {}
}
