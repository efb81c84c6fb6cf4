package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;

/** The primary key by which a table is merged, as Spark sees it. */
record MergeKey(PlannedTable table, List<Integer> places) {
  /** Empty if it has none, or a column of it is dropped or masked. */
  static Optional<MergeKey> of(PlannedTable table) {
    List<String> names = List.of(table.read().schema().fieldNames());
    boolean usable =
        !table.key().isEmpty()
            && Collections.disjoint(
                table.target().table().primaryKey(), table.chosen().masks().keySet());
    return Optional.of(new MergeKey(table, table.key().stream().map(names::indexOf).toList()))
        .filter(key -> usable);
  }

  /** As the DataFrames name them. */
  String[] columns() {
    return places.stream().map(SparkSql::column).toArray(String[]::new);
  }

  List<MappedColumn> attributes() {
    return places.stream().map(table.attributes()::get).toList();
  }

  Dataset<Row> of(Dataset<Row> rows) {
    return rows.selectExpr(columns());
  }

  /**
   * Spark's SQL for a row whose key may be another row's too, once it has been rounded or clamped.
   */
  Optional<String> ambiguous() {
    return places.stream()
        .filter(place -> !exact(place))
        .map(
            place ->
                clamped(table.attributes().get(place)) && plain(place)
                    ? "year(%s) NOT BETWEEN 2 AND 9998".formatted(SparkSql.column(place))
                    : "true")
        .reduce((one, other) -> one + " OR " + other);
  }

  /** Whether values of that column that differ in PostgreSQL differ in Spark. */
  boolean exact(int place) {
    MappedColumn column = table.attributes().get(place);
    DataType type = column.mapping().sparkType();
    return plain(place)
        && (type instanceof DecimalType
            ? column.column().typmod() >= 0
            : type.typeName().matches("short|integer|long|string|binary|boolean|float|double"));
  }

  private boolean plain(int place) {
    Options options = table.target().options();
    MappedColumn column = table.attributes().get(place);
    boolean neverNull =
        options.get(Option.ON_UNREPRESENTABLE).equals("fail")
            || column.column().type().is("int2", "int4", "int8", "uuid");
    return neverNull
        && !options
            .find(Option.CUSTOM_SCHEMA)
            .orElse("")
            .toLowerCase(Locale.ROOT)
            .contains(column.name().toLowerCase(Locale.ROOT));
  }

  /** Only their infinities become other values. */
  private static boolean clamped(MappedColumn column) {
    PgType type = column.column().type();
    return type.is("date", "timestamptz")
        || (type.is("timestamp")
            && column.mapping().sparkType().equals(DataTypes.TimestampNTZType));
  }
}
