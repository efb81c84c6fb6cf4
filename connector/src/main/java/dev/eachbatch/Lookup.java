package dev.eachbatch;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.Sessions;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.resolve.ColumnResolver;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.lookup.KeyedRead;
import dev.eachbatch.internal.spark.lookup.LookupJoin;
import dev.eachbatch.internal.spark.pushdown.Relation;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.slf4j.LoggerFactory;

/**
 * A join of a DataFrame, streaming or not, with a table. It fetches only the keys that occur, about
 * a thousand to a statement. Each setter returns a new lookup with that setting.
 */
public final class Lookup {
  private final SparkSession spark;
  private final ResolvedTable target;
  private final Dataset<Row> rows;
  private final List<String> ours;
  private final List<String> theirs;
  private final Optional<List<String>> selection;
  private final String prefix;

  Lookup(
      SparkSession spark,
      ResolvedTable target,
      Dataset<Row> rows,
      List<String> ours,
      List<String> theirs,
      Optional<List<String>> selection,
      String prefix) {
    this.spark = spark;
    this.target = target;
    this.rows = rows;
    this.ours = ours;
    this.theirs = theirs;
    this.selection = selection;
    this.prefix = prefix;
  }

  /**
   * Joins on a column of the DataFrame and one of the table. Call it again for a key of several
   * columns.
   */
  public Lookup on(String column, String tableColumn) {
    return new Lookup(
        spark,
        target,
        rows,
        Lists.concat(ours, List.of(column)),
        Lists.concat(theirs, List.of(tableColumn)),
        selection,
        prefix);
  }

  /** The table's columns to add. By default, all but those of the key. */
  public Lookup select(String... columns) {
    return new Lookup(spark, target, rows, ours, theirs, Optional.of(List.of(columns)), prefix);
  }

  /** Goes in front of the added columns' names. */
  public Lookup prefix(String text) {
    return new Lookup(spark, target, rows, ours, theirs, selection, text);
  }

  /** Keeps every row, with nulls where the table has no match. */
  public Dataset<Row> left() {
    return join(true);
  }

  /** Keeps the rows that have a match. */
  public Dataset<Row> inner() {
    return join(false);
  }

  private Dataset<Row> join(boolean left) {
    int most = target.options().get(Option.NUM_PARTITIONS).intValue();
    KeyedRead read = read(Math.min(most, spark.sparkContext().defaultParallelism()));
    List<String> names = new ArrayList<>(List.of(rows.columns()));
    List<StructField> fields = new ArrayList<>(List.of(rows.schema().fields()));
    // By position from here on, since a DataFrame's names may repeat.
    List<String> inputs = new ArrayList<>(List.of(positions(names.size())));
    for (int i = 0; i < ours.size(); i++) {
      inputs.add(key(ours.get(i), read.keyTypes().get(i)) + " AS k" + i);
    }
    for (StructField field : read.schema().fields()) {
      String name = prefix + field.name();
      if (names.stream().anyMatch(name::equalsIgnoreCase)) {
        throw Errors.configuration(
            "The DataFrame already has a column \"%s\". Give the lookup a prefix(), or leave it out of select().",
            name);
      }
      names.add(name);
      fields.add(field);
    }
    StructType output =
        new StructType(
            IntStream.range(0, fields.size())
                .mapToObj(
                    i ->
                        new StructField(
                            "c" + i,
                            fields.get(i).dataType(),
                            fields.get(i).nullable(),
                            fields.get(i).metadata()))
                .toArray(StructField[]::new));
    Dataset<Row> keyed =
        rows.toDF(positions(rows.columns().length))
            .selectExpr(inputs.toArray(String[]::new))
            .coalesce(most);
    return keyed
        .as(LookupJoin.withJavaTime(() -> Encoders.row(keyed.schema())))
        .mapPartitions(
            new LookupJoin(read, left, spark.sparkContext().applicationId()),
            LookupJoin.withJavaTime(() -> Encoders.row(output)))
        .toDF(names.toArray(String[]::new));
  }

  private KeyedRead read(int tasks) {
    if (ours.isEmpty()) {
      throw Errors.configuration("A lookup needs a key. Call on(column, tableColumn).");
    }
    try (Session session = Sessions.of(KeyedRead.keysEach(target.options())).open("catalog")) {
      ResolvedTable now = ResolvedTable.load(session);
      now.advice().forEach(LoggerFactory.getLogger(Lookup.class)::warn);
      ColumnResolver names = new ColumnResolver(now);
      List<Column> key = names.columns("Lookup column", theirs);
      return KeyedRead.of(
          session,
          Relation.of(now, spark),
          key,
          selection
              .map(given -> names.columns("Selected column", given))
              .orElseGet(
                  () -> now.columns().stream().filter(column -> !key.contains(column)).toList()),
          List.of(),
          tasks);
    }
  }

  /** Spark SQL for the one value of the table's type that equals the column, if there is one. */
  private String key(String name, DataType wanted) {
    List<String> names = List.of(rows.columns());
    int[] found =
        IntStream.range(0, names.size())
            .filter(
                i ->
                    names.contains(name)
                        ? names.get(i).equals(name)
                        : names.get(i).equalsIgnoreCase(name.strip()))
            .toArray();
    if (found.length != 1) {
      throw Errors.configuration(
          "The DataFrame has %s column \"%s\". Its columns are: %s.",
          found.length == 0 ? "no" : "more than one", name, String.join(", ", names));
    }
    String column = "c" + found[0];
    DataType type = rows.schema().fields()[found[0]].dataType();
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
          name, type.simpleString(), target.table().name(), wanted.simpleString());
    }
    return "CASE WHEN try_cast(%1$s AS %2$s) = %1$s THEN try_cast(%1$s AS %2$s) END"
        .formatted(column, wanted.sql());
  }

  private static String family(DataType type) {
    return type instanceof org.apache.spark.sql.types.NumericType
        ? "number"
        : type.simpleString().replaceAll("^timestamp.*", "date");
  }

  private static String[] positions(int count) {
    return IntStream.range(0, count).mapToObj(i -> "c" + i).toArray(String[]::new);
  }
}
