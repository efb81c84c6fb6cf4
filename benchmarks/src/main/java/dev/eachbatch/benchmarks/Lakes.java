package dev.eachbatch.benchmarks;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import java.io.File;
import java.io.IOException;
import java.util.Locale;
import java.util.Map;
import org.apache.commons.io.FileUtils;

/** The two table formats, each with a catalog in a local folder. */
enum Lakes {
  ICEBERG("lake"),
  DELTA("spark_catalog");

  private static final String FOLDER = "benchmarks/target/lake";
  private static final boolean AVAILABLE =
      Lakes.class.getResource("/org/apache/iceberg/spark/SparkCatalog.class") != null;

  private final String catalog;

  Lakes(String catalog) {
    this.catalog = catalog;
  }

  static Map<String, Object> settings() {
    return !AVAILABLE
        ? Map.of()
        : Map.of(
            "spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            // As a sync sets it, so that the reload gains too.
            "spark.databricks.delta.snapshotPartitions", "2",
            "spark.sql.warehouse.dir", FOLDER + "/delta",
            "spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type", "hadoop",
            "spark.sql.catalog.lake.warehouse", FOLDER + "/iceberg");
  }

  /** Deletes all copies, and returns whether a suite can run. */
  static boolean prepare() throws IOException {
    if (!AVAILABLE) {
      System.out.printf("%nThe suites of sync need Iceberg and Delta: add -Pspark-4.0.%n");
    }
    FileUtils.deleteDirectory(new File(FOLDER));
    return AVAILABLE;
  }

  String namespace(String name) {
    return catalog + "." + name;
  }

  void sync(Bench bench, String tables, String namespace) {
    Database database = EachBatch.database(bench.spark(), Map.of("url", bench.tables().url()));
    database.include(tables).sync(namespace(namespace));
  }

  /** Loads a table as a user would without sync: a snapshot read into CREATE OR REPLACE TABLE. */
  void reload(Bench bench, String table, String namespace) {
    bench
        .read("eachbatch", Bench.with(bench.plain(table), Map.of("snapshot", "true")))
        .createOrReplaceTempView("source");
    bench
        .spark()
        .sql(
            "CREATE OR REPLACE TABLE %s.reloaded USING %s AS TABLE source"
                .formatted(namespace(namespace), this));
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
