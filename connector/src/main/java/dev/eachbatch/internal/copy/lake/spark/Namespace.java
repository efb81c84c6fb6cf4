package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.JobErrors;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.copy.parquet.RunLock;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.spark.compat.Catalogs;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.slf4j.LoggerFactory;

/** The namespace of a Spark catalog that has the copies. */
final class Namespace {
  private static final String SESSION_CATALOG = "spark_catalog";
  private static final String SETTING = "spark.sql.catalog.";
  static final String DELTA_LOG = "_delta_log";

  final SparkSession spark;
  final TableCatalog catalog;
  final Format format;
  private final String catalogName;
  private final List<String> path;

  private Namespace(SparkSession given, String name) {
    List<String> parts = Catalogs.parse(given, name.strip());
    Errors.refuse(
        parts.isEmpty(),
        "The namespace is \"%s\": give a catalog and a namespace as in Spark's SQL, such as lake.shop.",
        name);
    boolean qualified =
        parts.get(0).equalsIgnoreCase(SESSION_CATALOG)
            || given.conf().contains(SETTING + parts.get(0));
    catalogName = qualified ? parts.get(0) : given.catalog().currentCatalog();
    path = parts.subList(qualified ? 1 : 0, parts.size());
    spark = inSessionCatalog() ? tuned(given) : given;
    SparkSession.setActiveSession(spark);
    Errors.refuse(
        path.isEmpty(),
        "%1$s is a catalog. Give a namespace in it, such as %1$s.shop.",
        catalogName);
    Errors.refuse(
        !qualified && inSessionCatalog() && path.size() > 1,
        "Spark has no catalog \"%1$s\". Set %2$s%1$s to Iceberg's catalog.",
        parts.get(0),
        SETTING);
    format =
        Format.of(setting(SETTING + (inSessionCatalog() ? SESSION_CATALOG : catalogName)))
            .or(() -> Format.of(setting("spark.sql.sources.default")))
            .orElseThrow(
                () ->
                    Errors.configuration(
                        "The catalog %1$s is neither Iceberg's nor Delta's. Set %2$s%1$s to one of theirs; or if it can hold such tables, set spark.sql.sources.default to iceberg or delta.",
                        catalogName, SETTING));
    try {
      catalog = (TableCatalog) Catalogs.named(spark, catalogName);
    } catch (Exception | LinkageError e) {
      throw new EachBatchException(
          "Spark cannot load the catalog %s: %s. It needs the package of %s for Spark %s."
              .formatted(
                  catalogName,
                  ExceptionUtils.getRootCauseMessage(e),
                  format.provider(),
                  spark.version()),
          e);
    }
  }

  /** Runs a job on it. Catalogs take their settings from the thread's active session. */
  static <T> T with(SparkSession spark, String name, String title, Function<Namespace, T> job) {
    scala.Option<SparkSession> active = SparkSession.getActiveSession();
    try {
      return job.apply(new Namespace(spark, name));
    } catch (Exception e) {
      // Scala does not declare its exceptions.
      throw JobErrors.of(e, "Cannot " + title + " " + name);
    } finally {
      if (active.isDefined()) {
        SparkSession.setActiveSession(active.get());
      } else {
        SparkSession.clearActiveSession();
      }
    }
  }

  /** Whether the text is a name, in a catalog that has been set up. */
  static boolean isMeant(SparkSession spark, String text) {
    List<String> parts = Catalogs.parse(spark, text.strip());
    return !parts.isEmpty()
        && Stream.of(parts.get(0), spark.catalog().currentCatalog())
            .anyMatch(name -> spark.conf().contains(SETTING + name));
  }

  void create() {
    if (!exists()) {
      spark.sql("CREATE NAMESPACE IF NOT EXISTS " + SparkSql.name(parts()));
    }
  }

  /** The names of its tables. */
  List<String> tables() {
    try {
      return exists()
          ? Stream.of(catalog.listTables(identifier("t").namespace()))
              .map(Identifier::name)
              .sorted()
              .toList()
          : List.of();
    } catch (NoSuchNamespaceException e) {
      return List.of();
    }
  }

  /**
   * Gives the copies that lie in the namespace's folder back to Delta's catalog. Without a
   * metastore that forgets its tables when Spark stops, and with one it may be a step behind after
   * a crash.
   */
  void recall() {
    if (format != Format.DELTA || !inSessionCatalog()) {
      return;
    }
    Folder folder = folder();
    List<String> known = tables();
    for (String table : folder.names("")) {
      String location = table.matches("\\w+") ? folder.path(table).toString() : "";
      if (!known.contains(table)
          && !location.isEmpty()
          && committed(folder, table)
          && isCopy(location)) {
        create();
        spark.sql(
            "CREATE TABLE IF NOT EXISTS %s USING delta LOCATION %s"
                .formatted(SparkSql.name(parts(table)), SparkSql.text(location)));
      }
    }
  }

  /**
   * Removes the empty log that a crash in CREATE TABLE leaves, and over which Delta creates no
   * table.
   */
  void clear(String table) {
    if (format == Format.DELTA && inSessionCatalog()) {
      Folder folder = folder();
      if (folder.names(table).equals(List.of(DELTA_LOG)) && !committed(folder, table)) {
        folder.io(() -> folder.files().delete(folder.path(table), true));
      }
    }
  }

  /**
   * Keeps other syncs away from these copies, through whichever server they read. It is empty if
   * Hadoop cannot write to the namespace's folder; each copy's state then keeps them apart alone.
   */
  Optional<RunLock> lock(DatabaseJob job, DatabaseState origin, Set<String> copies) {
    Optional<RunLock> lock;
    try {
      lock =
          RunLock.take(
              folder(), job.session().under(Optional.empty()), origin, job.ownSnapshot(), copies);
    } catch (RuntimeException | LinkageError e) {
      LoggerFactory.getLogger(Namespace.class)
          .info("There can be no lock file in the folder of {}: {}", this, e.toString());
      return Optional.empty();
    }
    return Optional.of(
        lock.orElseThrow(
            () ->
                Errors.changed(
                    "Another sync is writing to %s. Run this one again when that has ended. If it was killed, try again in a minute.",
                    this)));
  }

  /** Iceberg's hadoop catalog drops a table with its folder, which may be a namespace's too. */
  void requireOwnFolder(String table) {
    Errors.refuse(
        setting(SETTING + catalogName + ".type").equalsIgnoreCase("hadoop")
            && hasTables(ListUtils.union(path, List.of(table)).toArray(String[]::new)),
        "%s is a namespace with tables, so no copy can have that name. Exclude its table, or give another namespace.",
        SparkSql.shown(parts(table)));
  }

  /** The name with an underscore for each character that the catalog, or a path, would not take. */
  String legal(String table) {
    return inSessionCatalog()
        ? table.replaceAll("\\W", "_").toLowerCase(Locale.ROOT)
        : table.replaceAll("[^\\p{L}\\p{N}_ -]", "_");
  }

  Identifier identifier(String table) {
    return Identifier.of(path.toArray(String[]::new), table);
  }

  /** Its own name, and after that a table's. */
  List<String> parts(String... table) {
    return Stream.of(List.of(catalogName), path, List.of(table)).flatMap(List::stream).toList();
  }

  @Override
  public String toString() {
    return SparkSql.shown(parts());
  }

  /**
   * Delta reads its log in 50 tasks after each commit, and several times for each query, which on a
   * few cores takes most of a sync's time.
   */
  private static SparkSession tuned(SparkSession given) {
    String tasks = "spark.databricks.delta.snapshotPartitions";
    if (given.conf().contains(tasks)
        || !Format.of(given.conf().getOption(SETTING + SESSION_CATALOG).getOrElse(() -> ""))
            .equals(Optional.of(Format.DELTA))) {
      return given;
    }
    SparkSession own = Catalogs.cloneOf(given);
    own.conf().set(tasks, Math.min(50, given.sparkContext().defaultParallelism()));
    return own;
  }

  private Folder folder() {
    try {
      String location =
          exists()
              ? requireNonNull(
                  ((SupportsNamespaces) catalog)
                      .loadNamespaceMetadata(path.toArray(String[]::new))
                      .get("location"))
              : setting("spark.sql.warehouse.dir")
                  + "/"
                  + path.get(0).toLowerCase(Locale.ROOT)
                  + ".db";
      return new Folder(location, HadoopSettings.of(spark));
    } catch (NoSuchNamespaceException e) {
      throw Errors.changed("%s was dropped meanwhile. Run it again.", this);
    }
  }

  private static boolean committed(Folder folder, String table) {
    return folder.names(table + "/" + DELTA_LOG).stream()
        .anyMatch(file -> file.matches("\\d+\\..*(json|parquet)"));
  }

  private boolean isCopy(String location) {
    try {
      return catalog
          .loadTable(Identifier.of(new String[] {"delta"}, location))
          .properties()
          .containsKey(SyncState.PROPERTY);
    } catch (NoSuchTableException e) {
      return false;
    }
  }

  private boolean hasTables(String[] inner) {
    try {
      return catalog instanceof SupportsNamespaces namespaces
          && namespaces.namespaceExists(inner)
          && (catalog.listTables(inner).length > 0
              || Stream.of(namespaces.listNamespaces(inner)).anyMatch(this::hasTables));
    } catch (NoSuchNamespaceException e) {
      return false;
    }
  }

  private boolean exists() {
    return !(catalog instanceof SupportsNamespaces namespaces)
        || namespaces.namespaceExists(path.toArray(String[]::new));
  }

  private boolean inSessionCatalog() {
    return catalogName.equalsIgnoreCase(SESSION_CATALOG);
  }

  private String setting(String name) {
    return spark.conf().getOption(name).getOrElse(() -> "");
  }
}
