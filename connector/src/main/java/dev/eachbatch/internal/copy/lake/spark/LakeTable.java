package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.lake.SyncState;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** An Iceberg or Delta table, which may not exist yet. Each change to it is one commit. */
final class LakeTable {
  private final Namespace namespace;
  private final SparkSession spark;
  private final String name;
  private final String sql;
  private @Nullable Table table;

  LakeTable(Namespace namespace, String name) {
    this.namespace = namespace;
    this.spark = namespace.spark;
    this.name = name;
    this.sql = SparkSql.name(namespace.parts(name));
    refresh();
  }

  /** Loads the table's metadata again, past the cache of Iceberg's catalog. */
  LakeTable refresh() {
    namespace.catalog.invalidateTable(namespace.identifier(name));
    try {
      table = namespace.catalog.loadTable(namespace.identifier(name));
    } catch (NoSuchTableException e) {
      table = null;
    }
    return this;
  }

  String name() {
    return name;
  }

  boolean exists() {
    return table != null;
  }

  /** Returns the table's sync state, unless it is missing or was not made by a sync. */
  Optional<SyncState> state() {
    return Optional.ofNullable(table)
        .map(found -> found.properties().get(SyncState.PROPERTY))
        .map(text -> SyncState.parse(text, toString()));
  }

  /** Returns whether the table's state has the SQL of masks, as version 1 stored it. */
  boolean showsMasks() {
    return SyncState.showsMasks(property(SyncState.PROPERTY));
  }

  @SuppressWarnings("deprecation") // Iceberg's and Delta's tables for Spark 3.5 have it.
  StructType schema() {
    return requireNonNull(table).schema();
  }

  String location() {
    return property("location");
  }

  /** Returns a table property, or the empty string if it is not set. */
  String property(String key) {
    return requireNonNull(table).properties().getOrDefault(key, "");
  }

  /** Returns the table's quoted name in Spark SQL. */
  String sql() {
    return sql;
  }

  Commits commits() {
    return new Commits(namespace, this);
  }

  /** Finds a column whose name keeps the table's format from merging. */
  Optional<String> reservedName(StructType columns) {
    return namespace.format.reservedName(columns);
  }

  long count() {
    refresh();
    return spark.table(sql).count();
  }

  /** Reads these columns, named by position, and cast back from the types that are stored. */
  Dataset<Row> rows(StructType columns) {
    return rows(columns, Set.of());
  }

  /** Reads these columns, with NULL in place of the blank ones. */
  Dataset<Row> rows(StructType columns, Set<String> blank) {
    Column[] selected = new Column[columns.size()];
    for (int i = 0; i < selected.length; i++) {
      StructField field = columns.fields()[i];
      String value = blank.contains(field.name()) ? "NULL" : SparkSql.name(field.name());
      selected[i] = functions.expr(value).cast(field.dataType()).as(SliceFrames.column(i));
    }
    return spark.table(sql).select(selected);
  }

  /** Creates the table empty, since Delta cannot create one where a failed load has left files. */
  void create(StructType columns, SyncState state) {
    namespace.requireOwnFolder(name);
    namespace.clear(name);
    String properties = properties(namespace.format.defaults(), columns, state);
    String provider = namespace.format.provider();
    spark.sql(
        "CREATE TABLE %s (%s) USING %s %s".formatted(sql, columns.toDDL(), provider, properties));
  }

  void drop() {
    spark.sql("DROP TABLE " + sql);
  }

  void store(SyncState state) {
    spark.sql(
        "ALTER TABLE %s SET %s".formatted(sql, properties(Map.of(), new StructType(), state)));
  }

  void add(StructType columns) {
    Map<String, String> needed = namespace.format.neededFor(columns);
    if (!needed.isEmpty()) {
      spark.sql("ALTER TABLE %s SET %s".formatted(sql, SparkSql.properties(needed)));
    }
    spark.sql("ALTER TABLE %s ADD COLUMNS (%s)".formatted(sql, columns.toDDL()));
  }

  /** Replaces all rows. They have these columns by position. With 0, a file has no row limit. */
  void overwrite(Dataset<Row> rows, StructType columns, long rowsInAFile) {
    String[] order =
        Stream.of(refresh().schema().fieldNames()).map(SparkSql::name).toArray(String[]::new);
    try {
      rows.toDF(columns.fieldNames())
          .select(Stream.of(order).map(functions::col).toArray(Column[]::new))
          .writeTo(sql)
          .option("maxRecordsPerFile", Long.toString(rowsInAFile))
          // In dynamic mode, Delta would keep the partitions that get no new row.
          .option("partitionOverwriteMode", "static")
          .overwrite(functions.lit(true));
    } catch (NoSuchTableException e) {
      throw Errors.changed("%s was dropped meanwhile. Sync again.", this);
    }
  }

  /** Replaces all rows and the schema. The history, the properties and the partitioning stay. */
  void replace(Dataset<Row> rows, StructType columns, SyncState state) {
    Table old = requireNonNull(table);
    String properties = properties(namespace.format.carried(old.properties()), columns, state);
    String start =
        "REPLACE TABLE %s USING %s %s %s"
            .formatted(sql, namespace.format.provider(), layout(old), properties);
    run(rows.toDF(columns.fieldNames()), view -> start + " AS SELECT * FROM " + view);
  }

  /** Merges changes that have these columns by position, and then a boolean {@code gone}. */
  void merge(Dataset<Row> changes, StructType columns, MergeKey key, KeyFilter filter) {
    IntFunction<String> own = i -> SparkSql.name(columns.fieldNames()[i]);
    IntFunction<String> given = i -> "s." + SliceFrames.column(i);
    IntFunction<String> equal = i -> "t." + own.apply(i) + " = " + given.apply(i);
    Function<IntFunction<String>, String> all =
        item -> IntStream.range(0, columns.size()).mapToObj(item).collect(joining(", "));
    String sameKey = key.places().stream().map(equal::apply).collect(joining(" AND "));
    String clauses =
        """
        ON %s AND %s
        WHEN MATCHED AND s.gone THEN DELETE
        WHEN MATCHED THEN UPDATE SET %s
        WHEN NOT MATCHED AND NOT s.gone THEN INSERT (%s) VALUES (%s)"""
            .formatted(
                sameKey,
                filter.sql(i -> "t." + own.apply(i)),
                all.apply(equal),
                all.apply(own),
                all.apply(given));
    run(changes, view -> "MERGE INTO %s t USING %s s %s".formatted(sql, view, clauses));
  }

  @Override
  public String toString() {
    return SparkSql.shown(namespace.parts(name));
  }

  /** Returns the table's PARTITIONED BY or CLUSTER BY clause, if it has one. */
  private static String layout(Table table) {
    String clusters =
        Json.read(table.properties().getOrDefault("clusteringColumns", "[]"), String[][].class)
            .stream()
            .flatMap(Stream::of)
            .map(path -> SparkSql.name(List.of(path)))
            .collect(joining(", "));
    if (!clusters.isEmpty()) {
      return "CLUSTER BY (" + clusters + ")";
    }
    String partitions =
        Stream.of(table.partitioning())
            .filter(each -> !each.name().equals("cluster_by"))
            .map(Transform::describe)
            .collect(joining(", "));
    return partitions.isEmpty() ? "" : "PARTITIONED BY (" + partitions + ")";
  }

  private void run(Dataset<Row> rows, UnaryOperator<String> statement) {
    String view = "eachbatch_" + UUID.randomUUID().toString().replace("-", "");
    rows.createOrReplaceTempView(view);
    try {
      spark.sql(statement.apply(view));
    } finally {
      spark.catalog().dropTempView(view);
    }
  }

  private String properties(Map<String, String> others, StructType columns, SyncState state) {
    Map<String, String> all = new TreeMap<>(others);
    all.putAll(namespace.format.neededFor(columns));
    all.put(SyncState.PROPERTY, state.text());
    return SparkSql.properties(all);
  }
}
