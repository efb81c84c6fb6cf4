package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import java.util.Map;

/**
 * Refuses the options by which another source would replace only some rows, since this one would
 * replace them all.
 */
public final class PartialOverwrites {
  private static final String MODE = "spark.sql.sources.partitionOverwriteMode";

  /** Spark passes the columns of partitionBy() under this option. */
  private static final String PARTITION_BY = "__partition_columns";

  private PartialOverwrites() {}

  /** Checks the options of a write that overwrites a table, or deletes from it. */
  public static void refuse(Options options, boolean overwrites, boolean partitioned) {
    Map<String, String> narrowing = options.narrowing();
    boolean byPartition = narrowing.remove(PARTITION_BY) != null || partitioned;
    boolean saidStatic =
        narrowing
            .entrySet()
            .removeIf(
                option ->
                    option.getKey().matches("(?i).*overwrite.?mode")
                        && option.getValue().equalsIgnoreCase("static"));
    Errors.refuse(
        !narrowing.isEmpty(),
        "eachbatch has no option %s, and without it this write would %s. Nothing was written. To replace some rows, use operation=upsert or MERGE, or overwrite one partition by its name.",
        String.join(", ", narrowing.keySet()),
        overwrites
            ? "replace every row of the table"
            : "delete every row that the DataFrame names");
    Errors.refuse(
        overwrites
            && byPartition
            && !saidStatic
            && SqlSettings.get(MODE).strip().equalsIgnoreCase("dynamic"),
        "%s is dynamic, and eachbatch would replace the rows of every partition. Nothing was written. Overwrite one partition by its name; or, to replace them all, give this write the option partitionOverwriteMode=static.",
        MODE);
  }
}
