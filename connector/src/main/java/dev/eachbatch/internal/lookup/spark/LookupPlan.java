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
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoder;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * A lookup as the user has described it, which becomes a DataFrame.
 *
 * @param ours the DataFrame's columns that hold the key
 * @param theirs the table's columns that they equal
 */
public record LookupPlan(
    SparkSession spark,
    Options options,
    Dataset<Row> rows,
    List<String> ours,
    List<String> theirs,
    Optional<List<String>> selection,
    String prefix) {

  /** Rows with no match are kept if it is a {@code left} join. */
  public Dataset<Row> join(boolean left) {
    KeyedRead read = read();
    List<String> names = new ArrayList<>(List.of(rows.columns()));
    StructType output = rows.toDF(positions(names.size())).schema();
    // By position from here on, since a DataFrame's names may repeat.
    List<String> inputs = new ArrayList<>(List.of(positions(names.size())));
    for (int i = 0; i < ours.size(); i++) {
      inputs.add(key(ours.get(i), read.keyTypes().get(i), read.spec().table()) + " AS k" + i);
    }
    for (StructField field : read.schema().fields()) {
      String name = prefix + field.name();
      if (names.stream().anyMatch(name::equalsIgnoreCase)) {
        throw Errors.configuration(
            "The DataFrame already has a column \"%s\". Give the lookup a prefix(), or leave it out of select().",
            name);
      }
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
        .mapPartitions(new LookupJoin(read, left, spark.sparkContext().applicationId()), joined)
        .toDF(names.toArray(String[]::new));
  }

  private KeyedRead read() {
    if (ours.isEmpty()) {
      throw Errors.configuration("A lookup needs a key. Call on(column, tableColumn).");
    }
    try (Session session = Sessions.of(KeyedRead.keysEach(options)).open("catalog")) {
      ResolvedTable now = ResolvedTable.load(session);
      now.advice().forEach(LoggerFactory.getLogger(LookupPlan.class)::warn);
      ColumnResolver names = new ColumnResolver(now);
      List<Column> key = names.columns("Lookup column", theirs);
      List<Column> others = now.columns().stream().filter(column -> !key.contains(column)).toList();
      List<Column> added =
          selection.map(given -> names.columns("Selected column", given)).orElse(others);
      return KeyedRead.of(
          session,
          Relation.of(session, now),
          key,
          added,
          List.of(),
          options.get(Option.NUM_PARTITIONS),
          spark.sparkContext().defaultParallelism());
    }
  }

  /** Spark SQL for the one value of the table's type that equals the column, if there is one. */
  private String key(String name, DataType wanted, String table) {
    List<String> names = List.of(rows.columns());
    List<Integer> found =
        AnyCase.matches(IntStream.range(0, names.size()).boxed().toList(), names::get, name);
    if (found.size() != 1) {
      throw Errors.configuration(
          "The DataFrame has %s column \"%s\". Its columns are: %s.",
          found.isEmpty() ? "no" : "more than one", name, String.join(", ", names));
    }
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
