package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.internal.copy.lake.StateProperties;
import dev.eachbatch.internal.spark.compat.Catalogs;
import dev.eachbatch.internal.spark.compat.Seqs;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.CrashingFileSystem;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.lang3.function.Failable;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.TableCatalog;

/** A table format with a local catalog, and ways to look at the copies in it. */
public enum Lake {
  ICEBERG("lake"),
  DELTA("spark_catalog");

  private static final Path FOLDER =
      Path.of("target", "lake-" + UUID.randomUUID()).toAbsolutePath();
  private static SparkSession session;

  private final String catalog;

  Lake(String catalog) {
    this.catalog = catalog;
  }

  /** Returns whether Iceberg and Delta have builds for this Spark. */
  public static boolean available() {
    return Boolean.getBoolean("lake.required")
        || Lake.class.getResource("/org/apache/iceberg/spark/SparkCatalog.class") != null;
  }

  /** Returns a session apart from the other tests', which Delta's extension would change. */
  public static synchronized SparkSession spark() {
    if (session == null) {
      SparkSession usual = Sparks.spark();
      SparkEnv.get()
          .conf()
          .set("spark.delta.logStore.crashing.impl", "io.delta.storage.LocalLogStore");
      SparkSession.clearActiveSession();
      SparkSession.clearDefaultSession();
      session =
          Sparks.builder("local[2]")
              .withExtensions(extensions -> delta().apply(extensions))
              .config(
                  "spark.sql.catalog.spark_catalog",
                  "org.apache.spark.sql.delta.catalog.DeltaCatalog")
              .config("spark.databricks.delta.snapshotPartitions", "1")
              .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
              .config("spark.sql.catalog.lake.type", "hadoop")
              .config("spark.sql.catalog.lake.warehouse", CrashingFileSystem.at(FOLDER))
              .config("spark.sql.catalog.lake.table-default.commit.retry.min-wait-ms", "1")
              // Compiling a query takes longer than running it on so few rows.
              .config("spark.sql.codegen.wholeStage", "false")
              .config("spark.sql.codegen.factoryMode", "NO_CODEGEN")
              .config("spark.sql.shuffle.partitions", "1")
              // SHOW TBLPROPERTIES would hide a piece of a state whose Base64 happens to have
              // "url".
              .config("spark.sql.redaction.options.regex", "(?!)")
              .getOrCreate();
      SparkSession.setDefaultSession(usual);
      SparkSession.setActiveSession(usual);
    }
    return session;
  }

  /** Returns the database with no table pattern. */
  public static Database bare(Schema db, String... options) {
    return EachBatch.database(spark(), Exports.options(db, options));
  }

  public static Database of(Schema db, String... options) {
    return bare(db, options).include(db.name() + ".*");
  }

  /** Returns a namespace named after the schema, on a file system that can be made to crash. */
  public String namespace(Schema db) {
    if (this == DELTA) {
      spark()
          .sql(
              "CREATE NAMESPACE IF NOT EXISTS %s LOCATION '%s'"
                  .formatted(db.name(), CrashingFileSystem.at(folder(db))));
    }
    return catalog + "." + db.name();
  }

  public Path folder(Schema db) {
    return FOLDER.resolve(db.name());
  }

  /** Syncs, and returns each table as "name STATE rows movedRows deletedRows". */
  List<String> sync(Schema db, String... options) {
    return summary(of(db, options).sync(namespace(db)));
  }

  static List<String> summary(Report report) {
    return IntStream.range(0, report.tables().size())
        .mapToObj(i -> Exports.summary(report).get(i) + " " + report.tables().get(i).deletedRows())
        .toList();
  }

  /** Verifies, and returns each table as "name STATE detail". */
  List<String> verify(Schema db) {
    return details(bare(db).verify(namespace(db)));
  }

  static List<String> details(Report report) {
    return report.tables().stream()
        .map(table -> table.toString().replaceFirst("^\\w+\\.", ""))
        .toList();
  }

  /** Runs Spark SQL, in which # stands for the namespace. */
  public Dataset<Row> sql(Schema db, String sql) {
    return spark().sql(sql.replace("#", namespace(db)));
  }

  /** Compares tables with PostgreSQL's own text of them, so columns must be numbers and text. */
  void assertCopied(Schema db, String... tables) {
    for (String table : tables) {
      assertThat(Exports.rows(sql(db, "TABLE #." + table)))
          .as(table)
          .isEqualTo(db.column(Exports.rowsOf(table)).stream().sorted().toList());
    }
  }

  /** Returns every file of the copies, with the formats' metadata. */
  List<String> files(Schema db) throws IOException {
    try (Stream<Path> all = Files.walk(folder(db))) {
      return all.filter(Files::isRegularFile)
          .map(file -> folder(db).relativize(file).toString())
          .sorted()
          .toList();
    }
  }

  List<String> dataFiles(Schema db) throws IOException {
    return files(db).stream().filter(file -> !file.matches(".*/(_delta_log|metadata)/.*")).toList();
  }

  @SuppressWarnings("unchecked")
  private static scala.Function1<SparkSessionExtensions, scala.runtime.BoxedUnit> delta() {
    try {
      return Class.forName("io.delta.sql.DeltaSparkSessionExtension")
          .asSubclass(scala.Function1.class)
          .getConstructor()
          .newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("No Delta", e);
    }
  }

  /** Rewrites all of a copy's files, as its owner might. */
  void compact(Schema db, String table) {
    if (this == DELTA) {
      sql(db, "OPTIMIZE #." + table);
    } else {
      // Iceberg's action sets up a catalog of its own in the active session.
      SparkSession active = SparkSession.active();
      SparkSession.setActiveSession(spark());
      try {
        Object actions =
            Seqs.call(
                iceberg("actions.SparkActions", "get", spark()),
                "rewriteDataFiles",
                icebergTable(db, table));
        Seqs.call(Seqs.call(actions, "option", "rewrite-all", "true"), "execute");
      } finally {
        SparkSession.setActiveSession(active);
      }
    }
  }

  /**
   * Partitions the copy t and, in Iceberg, sorts it. Delta can only be given a partitioning anew.
   */
  void partitionAndSort(Schema db, String partition, String order) {
    if (this == DELTA) {
      sql(db, "TABLE #.t")
          .localCheckpoint()
          .write()
          .format("delta")
          .mode("overwrite")
          .option("overwriteSchema", "true")
          .partitionBy(partition)
          .save(CrashingFileSystem.at(folder(db).resolve("t")));
    } else {
      Object table = icebergTable(db, "t");
      Seqs.call(Seqs.call(Seqs.call(table, "updateSpec"), "addField", partition), "commit");
      Seqs.call(Seqs.call(Seqs.call(table, "replaceSortOrder"), "asc", order), "commit");
    }
  }

  /** Returns the partition columns of the copy t, and its sort order. */
  String layout(Schema db) {
    if (this == DELTA) {
      return lines(sql(db, "DESCRIBE DETAIL #.t").select("partitionColumns")).get(0);
    }
    org.apache.spark.sql.connector.catalog.Table table =
        Failable.get(
            () ->
                ((TableCatalog) Catalogs.named(spark(), catalog))
                    .loadTable(Identifier.of(new String[] {db.name()}, "t")));
    return (Stream.of(table.partitioning()).map(each -> each.references()[0].describe()).toList()
            + " "
            + table.properties().getOrDefault("sort-order", ""))
        .strip();
  }

  List<String> changes(Schema db, long from, long to) {
    return lines(EachBatch.changes(spark(), namespace(db) + ".t", from, to)).stream()
        .sorted()
        .toList();
  }

  private Object icebergTable(Schema db, String table) {
    return iceberg("Spark3Util", "loadIcebergTable", spark(), namespace(db) + "." + table);
  }

  /** The tests are compiled without Iceberg. */
  private static Object iceberg(String type, String method, Object... arguments) {
    return Failable.get(
        () ->
            MethodUtils.invokeStaticMethod(
                Class.forName("org.apache.iceberg.spark." + type), method, arguments));
  }

  /** Returns the state of each copy, unzipped. */
  public List<String> states(Schema db) {
    return sql(db, "SHOW TABLES IN #").collectAsList().stream()
        .map(table -> state(db, table.getString(1)))
        .toList();
  }

  String state(Schema db, String table) {
    return StateProperties.json(
        sql(db, "SHOW TBLPROPERTIES #." + table).collectAsList().stream()
            .collect(toMap(row -> row.getString(0), row -> row.getString(1))));
  }
}
