package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.spark.sql.SparkSession;

/**
 * Tells from a copy's history whether anything but a sync has changed its rows, or rolled it back.
 */
final class Commits {
  /** Delta's operations that change no row. Iceberg's only one is "replace". */
  private static final String HARMLESS =
      "OPTIMIZE|REORG|VACUUM.*|(UN)?SET TBLPROPERTIES|CLUSTER BY|UPGRADE PROTOCOL|(ADD|DROP) CONSTRAINT";

  private final SparkSession spark;
  private final Format format;
  private final LakeTable copy;

  Commits(Namespace namespace, LakeTable copy) {
    this.spark = namespace.spark;
    this.format = namespace.format;
    this.copy = copy;
  }

  /** The id of Iceberg's current snapshot, or Delta's version; or 0, if it has none yet. */
  long latest() {
    if (format == Format.ICEBERG) {
      return NumberUtils.toLong(copy.property("current-snapshot-id"));
    }
    return copy.location().isEmpty()
        ? 0
        : new Folder(copy.location(), HadoopSettings.of(spark))
            .names(Namespace.DELTA_LOG).stream()
                .filter(file -> file.matches("\\d+\\.json"))
                .mapToLong(file -> Long.parseLong(file.replace(".json", "")))
                .max()
                .orElse(0);
  }

  /**
   * Whether there is a commit after the one that a state names. In Delta, the next is that of the
   * state itself.
   */
  boolean anySince(long commit) {
    return commit != 0 && latest() != commit + (format == Format.DELTA ? 1 : 0);
  }

  /** Whether the history since that commit is all there, and has changed no row. */
  boolean harmlessSince(long commit) {
    if (format == Format.DELTA) {
      long count = latest() - commit;
      return count > 0
          && spark
                  .sql("DESCRIBE HISTORY %s LIMIT %d".formatted(copy.sql(), count))
                  .select("operation")
                  .collectAsList()
                  .stream()
                  .filter(row -> row.getString(0).matches(HARMLESS))
                  .count()
              == count;
    }
    Map<Long, Long> parents = new HashMap<>();
    spark
        .sql(
            "SELECT snapshot_id, parent_id FROM %s.snapshots WHERE operation = 'replace' AND parent_id IS NOT NULL"
                .formatted(copy.sql()))
        .collectAsList()
        .forEach(row -> parents.put(row.getLong(0), row.getLong(1)));
    return Stream.iterate(latest(), Objects::nonNull, parents::get).anyMatch(id -> id == commit);
  }
}
