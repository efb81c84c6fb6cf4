package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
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

/** The primary key by which a table is merged, as the positions of its columns in the copy. */
record MergeKey(PlannedTable table, List<Integer> places) {
  /** Returns the table's key, unless it has none or a column of it is dropped or masked. */
  static Optional<MergeKey> of(PlannedTable table) {
    List<String> names = List.of(table.read().schema().fieldNames());
    boolean usable =
        !table.key().isEmpty()
            && Collections.disjoint(
                table.described().primaryKey(), table.chosen().masks().keySet());
    List<Integer> places = table.key().stream().map(names::indexOf).toList();
    return usable ? Optional.of(new MergeKey(table, places)) : Optional.empty();
  }

  /** Returns the names that the key's columns have in the DataFrames. */
  String[] columns() {
    return places.stream().map(SliceFrames::column).toArray(String[]::new);
  }

  List<MappedColumn> attributes() {
    return places.stream().map(table.columns().mapped()::get).toList();
  }

  Dataset<Row> of(Dataset<Row> rows) {
    return rows.selectExpr(columns());
  }

  /** Returns Spark SQL for a row whose key may equal another's after rounding or clamping. */
  Optional<String> ambiguous() {
    return places.stream()
        .filter(place -> !exact(place))
        .map(this::ambiguous)
        .reduce((one, other) -> one + " OR " + other);
  }

  private String ambiguous(int place) {
    boolean onlyStandIns = clamped(table.columns().mapped().get(place)) && plain(place);
    return onlyStandIns ? "year(" + SliceFrames.column(place) + ") NOT BETWEEN 2 AND 9998" : "true";
  }

  /** Returns whether values of the column that differ in PostgreSQL also differ in Spark. */
  boolean exact(int place) {
    MappedColumn column = table.columns().mapped().get(place);
    DataType type = column.mapping().sparkType();
    return plain(place)
        && (type instanceof DecimalType
            ? column.column().typmod() >= 0
            : type.typeName().matches("short|integer|long|string|binary|boolean|float|double"));
  }

  /** Returns whether a column has its usual type, and none of its values is read as NULL. */
  private boolean plain(int place) {
    Options options = table.resolved().options();
    MappedColumn column = table.columns().mapped().get(place);
    boolean neverNull =
        options.get(Option.ON_UNREPRESENTABLE).equals("fail")
            || column.column().type().is("int2", "int4", "int8", "uuid");
    String custom = options.find(Option.CUSTOM_SCHEMA).orElse("").toLowerCase(Locale.ROOT);
    return neverNull && !custom.contains(column.name().toLowerCase(Locale.ROOT));
  }

  /** Returns whether the column's values are exact but for infinities, which get stand-ins. */
  private static boolean clamped(MappedColumn column) {
    PgType type = column.column().type();
    return type.is("date", "timestamptz")
        || (type.is("timestamp")
            && column.mapping().sparkType().equals(DataTypes.TimestampNTZType));
  }
}
