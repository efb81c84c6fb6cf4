package dev.eachbatch.internal.lookup.spark;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoder;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * A lookup as the user has described it, from which {@link #join} builds a DataFrame.
 *
 * @param keys pairs of a DataFrame column and the table column that it must equal
 */
public record LookupPlan(
    Options options,
    Dataset<Row> rows,
    List<Map.Entry<String, String>> keys,
    Optional<List<String>> selection,
    String prefix) {

  public LookupPlan on(String column, String tableColumn) {
    var more = ListUtils.union(keys, List.of(Map.entry(column, tableColumn)));
    return new LookupPlan(options, rows, more, selection, prefix);
  }

  public LookupPlan withSelection(List<String> columns) {
    return new LookupPlan(options, rows, keys, Optional.of(columns), prefix);
  }

  public LookupPlan withPrefix(String text) {
    return new LookupPlan(options, rows, keys, selection, text);
  }

  /** Checks the lookup against the catalog, and returns a left or an inner join. */
  public Dataset<Row> join(boolean left) {
    SparkContext context = rows.sparkSession().sparkContext();
    KeyedRead read = read(context.defaultParallelism());
    List<String> names = new ArrayList<>(List.of(rows.columns()));
    StructType output = rows.toDF(positions(names.size())).schema();
    // Columns are named by position from here on, since a DataFrame's names may repeat.
    List<String> inputs = new ArrayList<>(List.of(positions(names.size())));
    for (int i = 0; i < keys.size(); i++) {
      String key = key(keys.get(i).getKey(), read.keyTypes().get(i), read.spec().table());
      inputs.add(key + " AS k" + i);
    }
    for (StructField field : read.schema().fields()) {
      String name = prefix + field.name();
      Errors.refuse(
          names.stream().anyMatch(name::equalsIgnoreCase),
          "The DataFrame already has a column \"%s\". Give the lookup a prefix, or leave the column out of select.",
          name);
      output = output.add("c" + names.size(), field.dataType(), true);
      names.add(name);
    }
    var joined = encoder(output);
    Dataset<Row> keyed =
        rows.toDF(positions(rows.columns().length))
            .selectExpr(inputs.toArray(String[]::new))
            .coalesce((int) read.spec().rate().tasks());
    return keyed
        .as(encoder(keyed.schema()))
        .mapPartitions(new LookupJoin(read, left, context.applicationId()), joined)
        .toDF(names.toArray(String[]::new));
  }

  private KeyedRead read(int parallelism) {
    Errors.refuse(keys.isEmpty(), "A lookup needs a key. Call on(column, tableColumn).");
    try (Session session = Sessions.of(KeyedRead.withDefaults(options)).open("catalog")) {
      ResolvedTable now = ResolvedTable.load(session);
      now.advice().forEach(LoggerFactory.getLogger(LookupPlan.class)::warn);
      ColumnResolver names = new ColumnResolver(now);
      List<Column> key =
          names.columns("Lookup column", keys.stream().map(Map.Entry::getValue).toList());
      List<Column> others = now.columns().stream().filter(column -> !key.contains(column)).toList();
      List<Column> added =
          selection.map(given -> names.columns("Selected column", given)).orElse(others);
      Relation relation = Relation.of(session, now);
      long mostTasks = options.get(Option.NUM_PARTITIONS);

      return KeyedRead.of(session, relation, key, added, List.of(), mostTasks, parallelism);
    }
  }

  /**
   * Returns Spark SQL that casts a column to the key's type, or gives null if the cast is lossy.
   */
  private String key(String name, DataType wanted, String table) {
    List<String> names = List.of(rows.columns());
    List<Integer> found =
        AnyCase.matches(IntStream.range(0, names.size()).boxed().toList(), names::get, name);
    Errors.refuse(
        found.size() != 1,
        "The DataFrame has %s column \"%s\". Its columns are: %s.",
        found.isEmpty() ? "no" : "more than one",
        name,
        String.join(", ", names));
    String column = "c" + found.get(0);
    DataType type = rows.schema().fields()[found.get(0)].dataType();
    if (type.equals(wanted)) {
      return column;
    }
    boolean inexact = type.equals(DataTypes.DoubleType) || type.equals(DataTypes.FloatType);
    boolean comparable =
        type.equals(DataTypes.NullType)
            || (!wanted.equals(DataTypes.StringType)
                && (type.equals(DataTypes.StringType) || family(type).equals(family(wanted))));
    if (!comparable || (inexact && !wanted.simpleString().matches("double|float"))) {
      throw Errors.configuration(
          "Column \"%s\" is %s, and the key of %s is %s: an index cannot find what Spark would hold equal. Cast the column.",
          name, type.simpleString(), table, wanted.simpleString());
    }
    return "CASE WHEN try_cast(%1$s AS %2$s) = %1$s THEN try_cast(%1$s AS %2$s) END"
        .formatted(column, wanted.sql());
  }

  private static String family(DataType type) {
    return type instanceof NumericType
        ? "number"
        : type.simpleString().replaceAll("^timestamp.*", "date");
  }

  private static String[] positions(int count) {
    return IntStream.range(0, count).mapToObj(i -> "c" + i).toArray(String[]::new);
  }

  private static Encoder<Row> encoder(StructType schema) {
    return SqlSettings.withJavaTime(() -> Encoders.row(schema));
  }
}
