package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Reads a lake table's history, to tell whether another writer has changed or rolled back rows. */
final class Commits {
  /** These Delta operations change no row. Iceberg's only such operation is "replace". */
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

  /** Returns Iceberg's current snapshot id or Delta's version, or 0 if there is none yet. */
  long latest() {
    if (format == Format.ICEBERG) {
      return NumberUtils.toLong(copy.property("current-snapshot-id"));
    }
    if (copy.location().isEmpty()) {
      return 0;
    }
    return new Folder(copy.location(), HadoopSettings.of(spark))
        .names(Namespace.DELTA_LOG).stream()
            .filter(file -> file.matches("\\d+\\.json"))
            .mapToLong(file -> Long.parseLong(file.replace(".json", "")))
            .max()
            .orElse(0);
  }

  /** Returns whether a commit follows the one in a state. In Delta, the state itself is one. */
  boolean anySince(long commit) {
    return commit != 0 && latest() != commit + (format == Format.DELTA ? 1 : 0);
  }

  /** Returns whether the history since that commit is complete, and has changed no row. */
  boolean harmlessSince(long commit) {
    if (format == Format.DELTA) {
      long count = latest() - commit;
      String history = "DESCRIBE HISTORY %s LIMIT %d".formatted(copy.sql(), count);
      List<Row> operations =
          count > 0 ? spark.sql(history).select("operation").collectAsList() : List.of();
      return count > 0
          && operations.stream().filter(row -> row.getString(0).matches(HARMLESS)).count() == count;
    }
    Map<Long, Long> parents = new HashMap<>();
    String compactions =
        "SELECT snapshot_id, parent_id FROM "
            + copy.sql()
            + ".snapshots WHERE operation = 'replace' AND parent_id IS NOT NULL";
    spark
        .sql(compactions)
        .collectAsList()
        .forEach(row -> parents.put(row.getLong(0), row.getLong(1)));
    return Stream.iterate(latest(), Objects::nonNull, parents::get).anyMatch(id -> id == commit);
  }
}
