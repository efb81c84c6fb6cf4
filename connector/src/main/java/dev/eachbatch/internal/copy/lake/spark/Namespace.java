package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.TableFailures;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.JobErrors;
import dev.eachbatch.internal.copy.lake.StateProperties;
import dev.eachbatch.internal.spark.compat.Catalogs;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiFunction;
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

/** The namespace of an Iceberg or Delta catalog that holds a sync's tables. */
final class Namespace {
  private static final String SESSION_CATALOG = "spark_catalog";
  private static final String SETTING = "spark.sql.catalog.";
  static final String DELTA_LOG = "_delta_log";

  final SparkSession spark;
  final TableCatalog catalog;
  final Format format;
  private final String catalogName;
  private final List<String> path;

  private Namespace(SparkSession given, String name, boolean ownSession) {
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
    spark = inSessionCatalog() && ownSession ? tuned(given) : given;
    SparkSession.setActiveSession(spark);
    Errors.refuse(
        path.isEmpty(),
        "%1$s is a catalog. Give a namespace in it, such as %1$s.shop.",
        catalogName);
    Errors.refuse(
        !qualified && inSessionCatalog() && path.size() > 1,
        "Spark has no catalog \"%1$s\". Set %2$s%1$s to Iceberg's catalog. For Delta, name no catalog.",
        parts.get(0),
        SETTING);
    Optional<Format> found =
        Format.of(setting(SETTING + (inSessionCatalog() ? SESSION_CATALOG : catalogName)))
            .or(() -> Format.of(setting("spark.sql.sources.default")));
    Errors.refuse(
        found.isEmpty(),
        "The catalog %1$s is neither Iceberg's nor Delta's. Set %2$s%1$s to one of theirs; or if it can hold such tables, set spark.sql.sources.default to iceberg or delta. The command also takes --iceberg DIR or --delta DIR.",
        catalogName,
        SETTING);
    format = found.orElseThrow();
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

  /** Runs a job on a namespace. */
  static Outcome runJob(
      CopyRequest request,
      String name,
      String title,
      BiFunction<Namespace, JobContext, Outcome> work) {
    return with(
        request.spark(),
        name,
        title,
        true,
        namespace -> {
          CopyRequest own =
              new CopyRequest(
                  namespace.spark, request.options(), request.choices(), request.listener());
          try (JobContext job =
              new JobContext(own, title, namespace.toString(), TableFailures.Policy.CONTINUE)) {
            return work.apply(namespace, job);
          }
        });
  }

  /** Works on the table of a qualified name, in the user's own session. */
  static <T> T withTable(SparkSession spark, String name, Function<LakeTable, T> work) {
    List<String> parts = Catalogs.parse(spark, name.strip());
    Errors.refuse(
        parts.size() < 2,
        "The table is \"%s\": give it with its namespace, such as lake.shop.orders.",
        name);
    return with(
        spark,
        SparkSql.shown(parts.subList(0, parts.size() - 1)),
        "read",
        false,
        namespace -> {
          namespace.recall();
          return work.apply(new LakeTable(namespace, parts.get(parts.size() - 1)));
        });
  }

  /**
   * Catalogs take their settings from the thread's active session, which is put back afterwards.
   */
  private static <T> T with(
      SparkSession spark,
      String name,
      String title,
      boolean ownSession,
      Function<Namespace, T> work) {
    scala.Option<SparkSession> active = SparkSession.getActiveSession();
    try {
      return work.apply(new Namespace(spark, name, ownSession));
    } catch (Exception e) {
      // Scala throws checked exceptions without declaring them.
      throw JobErrors.of(e, "Cannot " + title + " " + name);
    } finally {
      if (active.isDefined()) {
        SparkSession.setActiveSession(active.get());
      } else {
        SparkSession.clearActiveSession();
      }
    }
  }

  /** Returns whether the text is a name in a catalog that has been configured. */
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

  /** Returns the names of the namespace's tables, in order. */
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
   * Registers the Delta copies in the namespace's folder with the catalog. Without a metastore the
   * catalog forgets its tables when Spark stops, and with one it may lag behind after a crash.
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

  /** Removes the empty Delta log that a crash in CREATE TABLE leaves, and that blocks the next. */
  void clear(String table) {
    if (format == Format.DELTA && inSessionCatalog()) {
      Folder folder = folder();
      if (folder.names(table).equals(List.of(DELTA_LOG)) && !committed(folder, table)) {
        folder.io(() -> folder.files().delete(folder.path(table), true));
      }
    }
  }

  /** Refuses a table whose folder is a namespace's too, which DROP TABLE would delete with it. */
  void requireOwnFolder(String table) {
    Errors.refuse(
        setting(SETTING + catalogName + ".type").equalsIgnoreCase("hadoop")
            && hasTables(ListUtils.union(path, List.of(table)).toArray(String[]::new)),
        "%s is a namespace with tables, so no copy can have that name. Exclude its table, or give another namespace.",
        SparkSql.shown(parts(table)));
  }

  /** Replaces each character that the catalog or a path would not take with an underscore. */
  String legal(String table) {
    String prefix = SETTING + catalogName + ".";
    // AWS's catalogs take only lower-case letters, digits and underscores.
    boolean aws =
        Stream.of("type", "catalog-impl", "uri")
            .anyMatch(name -> setting(prefix + name).matches("(?i).*(glue|s3tables).*"));
    return inSessionCatalog() || aws
        ? table.replaceAll("\\W", "_").toLowerCase(Locale.ROOT)
        : table.replaceAll("[^\\p{L}\\p{N}_ -]", "_");
  }

  Identifier identifier(String table) {
    return Identifier.of(path.toArray(String[]::new), table);
  }

  /** Returns the parts of the namespace's qualified name, followed by a table's if it is given. */
  List<String> parts(String... table) {
    return Stream.of(List.of(catalogName), path, List.of(table)).flatMap(List::stream).toList();
  }

  @Override
  public String toString() {
    return SparkSql.shown(parts());
  }

  /**
   * Returns a session in which Delta reads its log in fewer tasks. It takes 50 after each commit
   * and several times for each query, which on a few cores is most of a sync's time.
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

  Folder folder() {
    try {
      String location =
          setting("spark.sql.warehouse.dir") + "/" + path.get(0).toLowerCase(Locale.ROOT) + ".db";
      if (exists()) {
        Map<String, String> metadata =
            ((SupportsNamespaces) catalog).loadNamespaceMetadata(path.toArray(String[]::new));
        location = requireNonNull(metadata.get("location"));
      }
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
          .containsKey(StateProperties.HEADER);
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
