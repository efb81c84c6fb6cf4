package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.copy.lake.spark.delta.DeltaTable;
import dev.eachbatch.internal.copy.lake.spark.format.FormatTable;
import dev.eachbatch.internal.copy.lake.spark.iceberg.IcebergTable;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.types.StructType;

/** The differences between the Iceberg and Delta table formats. */
enum Format {
  ICEBERG,
  DELTA;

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

  /** Returns the names of the format's metadata columns, which no column of a copy can have. */
  Set<String> reservedNames() {
    return this == DELTA
        ? Set.of("_metadata")
        : Set.of(
            "_file",
            "_pos",
            "_deleted",
            "_partition",
            "_spec_id",
            "_row_id",
            "_last_updated_sequence_number");
  }

  /** {@code sql} is the table's name in Spark SQL. */
  FormatTable open(SparkSession spark, Table table, String sql) {
    try {
      return this == DELTA ? new DeltaTable(spark, table, sql) : new IcebergTable(spark, table);
    } catch (NoClassDefFoundError e) {
      throw new EachBatchException(
          "eachbatch cannot see the classes of %s. Give both jars the same way: by --jars or --packages, or among Spark's own jars."
              .formatted(provider()),
          e);
    }
  }
}
