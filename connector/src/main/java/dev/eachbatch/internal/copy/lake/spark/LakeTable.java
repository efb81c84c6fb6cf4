package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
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
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** One table of the namespace, which may not be there yet. Each change of it is one commit. */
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

  /** Looks at it again. Iceberg's catalog would give what it has cached. */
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

  /** Empty unless a sync has made it. */
  Optional<SyncState> state() {
    return Optional.ofNullable(table)
        .map(found -> found.properties().get(SyncState.PROPERTY))
        .map(text -> SyncState.parse(text, toString()));
  }

  /** Whether its property has the SQL of masks, as an earlier release stored it. */
  boolean showsMasks() {
    return SyncState.showsMasks(property(SyncState.PROPERTY));
  }

  @SuppressWarnings("deprecation") // Iceberg's and Delta's tables for Spark 3.5 have it.
  StructType schema() {
    return requireNonNull(table).schema();
  }

  /** Where its files are. */
  String location() {
    return property("location");
  }

  /** It is empty if the table has none of that name. */
  String property(String key) {
    return requireNonNull(table).properties().getOrDefault(key, "");
  }

  /** Its name in Spark's SQL. */
  String sql() {
    return sql;
  }

  Commits commits() {
    return new Commits(namespace, this);
  }

  /** One of these columns that keeps it from being merged, if there is one. */
  Optional<String> obstacle(StructType columns) {
    return namespace.format.obstacle(columns);
  }

  long count() {
    refresh();
    return spark.table(sql).count();
  }

  /** Its rows as these columns, named by place. Iceberg keeps a smallint as an int. */
  Dataset<Row> rows(StructType columns) {
    return rows(columns, Set.of());
  }

  /** Likewise, with NULL in some of them. */
  Dataset<Row> rows(StructType columns, Set<String> blank) {
    return spark
        .table(sql)
        .select(
            IntStream.range(0, columns.size())
                .mapToObj(
                    i ->
                        functions
                            .expr(
                                blank.contains(columns.fields()[i].name())
                                    ? "NULL"
                                    : SparkSql.name(columns.fields()[i].name()))
                            .cast(columns.fields()[i].dataType())
                            .as(SparkSql.column(i)))
                .toArray(Column[]::new));
  }

  /** With no rows: Delta cannot create a table where a failed attempt has left files. */
  void create(StructType columns, SyncState state) {
    namespace.requireOwnFolder(name);
    namespace.clear(name);
    spark.sql(
        "CREATE TABLE %s (%s) USING %s %s"
            .formatted(
                sql,
                columns.toDDL(),
                namespace.format.provider(),
                properties(namespace.format.defaults(), columns, state)));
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

  /** The rows have these columns, by place. With 0 rows in a file, there is no limit. */
  void overwrite(Dataset<Row> rows, StructType columns, long rowsInAFile) {
    try {
      rows.toDF(columns.fieldNames())
          .select(
              Stream.of(refresh().schema().fieldNames())
                  .map(SparkSql::name)
                  .map(functions::col)
                  .toArray(Column[]::new))
          .writeTo(sql)
          .option("maxRecordsPerFile", Long.toString(rowsInAFile))
          // Or a session's setting could have Delta keep the partitions that get no new row.
          .option("partitionOverwriteMode", "static")
          .overwrite(functions.lit(true));
    } catch (NoSuchTableException e) {
      throw Errors.changed("%s was dropped meanwhile. Sync again.", this);
    }
  }

  /** Likewise, with other types. Its history, its properties and its layout stay. */
  void replace(Dataset<Row> rows, StructType columns, SyncState state) {
    Table old = requireNonNull(table);
    run(
        rows.toDF(columns.fieldNames()),
        view ->
            "REPLACE TABLE %s USING %s %s %s AS SELECT * FROM %s"
                .formatted(
                    sql,
                    namespace.format.provider(),
                    layout(old),
                    properties(namespace.format.carried(old.properties()), columns, state),
                    view));
  }

  /** The changes have these columns, by place, and then {@code gone}. */
  void merge(Dataset<Row> changes, StructType columns, MergeKey key, KeyFilter filter) {
    IntFunction<String> own = i -> SparkSql.name(columns.fieldNames()[i]);
    IntFunction<String> given = i -> "s." + SparkSql.column(i);
    IntFunction<String> equal = i -> "t." + own.apply(i) + " = " + given.apply(i);
    Function<IntFunction<String>, String> all =
        item -> IntStream.range(0, columns.size()).mapToObj(item).collect(joining(", "));
    run(
        changes,
        view ->
            """
        MERGE INTO %s t USING %s s ON %s AND %s
        WHEN MATCHED AND s.gone THEN DELETE
        WHEN MATCHED THEN UPDATE SET %s
        WHEN NOT MATCHED AND NOT s.gone THEN INSERT (%s) VALUES (%s)"""
                .formatted(
                    sql,
                    view,
                    key.places().stream().map(equal::apply).collect(joining(" AND ")),
                    filter.sql(i -> "t." + own.apply(i)),
                    all.apply(equal),
                    all.apply(own),
                    all.apply(given)));
  }

  @Override
  public String toString() {
    return SparkSql.shown(namespace.parts(name));
  }

  /** The clause for its partitioning, or for Delta's clustering. */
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
