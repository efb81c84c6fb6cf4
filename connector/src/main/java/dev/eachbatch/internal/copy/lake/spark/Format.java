package dev.eachbatch.internal.copy.lake.spark;

import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.types.StructType;

/** The differences between the Iceberg and Delta table formats. */
enum Format {
  ICEBERG,
  DELTA;

  /** Delta lists these among a table's properties, but maintains them itself. */
  private static final Pattern DERIVED =
      Pattern.compile(
          "provider|location|owner|external|is_managed_location|option\\..*|path|clusteringColumns|delta\\.(min\\w+Version|feature\\.clustering|columnMapping\\.maxColumnId|rowTracking\\.materialized.*)");

  /** Recognizes a format by the name of a catalog's class, or of a data source. */
  static Optional<Format> of(String name) {
    String lower = name.toLowerCase(Locale.ROOT);
    return Optional.ofNullable(
        lower.contains("iceberg") ? ICEBERG : lower.contains("delta") ? DELTA : null);
  }

  /**
   * Returns the properties of a new copy, which a user may change. They make a merge mark rows as
   * deleted, where it would else rewrite a whole file for one row.
   */
  Map<String, String> defaults() {
    return this == DELTA
        ? Map.of("delta.enableDeletionVectors", "true")
        : Map.of("write.merge.mode", "merge-on-read");
  }

  String provider() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Returns the properties without which a table cannot have these columns. */
  Map<String, String> neededFor(StructType columns) {
    Map<String, String> needed = new TreeMap<>();
    if (this == DELTA
        && Stream.of(columns.fieldNames())
            .anyMatch(name -> StringUtils.containsAny(name, " ,;{}()\n\t="))) {
      needed.put("delta.columnMapping.mode", "name");
    }
    if (this == DELTA && columns.catalogString().contains("timestamp_ntz")) {
      needed.put("delta.feature.timestampNtz", "supported");
    }
    return needed;
  }

  /** Finds a column named like one of the format's metadata columns, which breaks its MERGE. */
  Optional<String> reservedName(StructType columns) {
    String own =
        this == DELTA
            ? "_metadata"
            : "_file|_pos|_partition|_spec_id|_row_id|_last_updated_sequence_number";
    return Stream.of(columns.fieldNames()).filter(name -> name.matches("(?i)" + own)).findFirst();
  }

  /** Returns the properties that REPLACE TABLE would lose unless it is given them again. */
  Map<String, String> carried(Map<String, String> properties) {
    Map<String, String> carried = new TreeMap<>(this == DELTA ? properties : Map.of());
    carried.keySet().removeIf(DERIVED.asMatchPredicate());
    return carried;
  }
}
