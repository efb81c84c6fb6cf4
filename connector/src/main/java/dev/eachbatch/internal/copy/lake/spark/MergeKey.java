package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.job.spark.TableRead;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import org.apache.spark.sql.types.StructType;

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

  /** Returns the names that the key's columns have in a DataFrame of whole rows. */
  String[] columns() {
    return places.stream().map(SliceFrames::column).toArray(String[]::new);
  }

  StructType schema() {
    return Field.schema(mapped().stream().map(MappedColumn::field).toList());
  }

  /** Returns a slice of only the keys of another's rows. */
  TableSlice keysOf(TableSlice slice) {
    TableRead read = slice.table();
    BatchSql sql =
        new BatchSql(
            read.source(), null, Select.of(mapped().stream().map(MappedColumn::select).toList()));
    return slice.asking(read.skimming(sql, mapped().stream().map(MappedColumn::field).toList()));
  }

  /**
   * Whether no two rows have the same key in Spark. A date's infinity equals its stand-in there,
   * customSchema may round, and inheritance children each have a key of their own.
   */
  boolean isExact() {
    Options options = table.resolved().options();
    String custom = options.find(Option.CUSTOM_SCHEMA).orElse("").toLowerCase(Locale.ROOT);
    return table.described().indexes().stream().anyMatch(index -> index.primary() && index.unique())
        && mapped().stream()
            .allMatch(
                column ->
                    !custom.contains(column.name().toLowerCase(Locale.ROOT))
                        && (column
                                .column()
                                .type()
                                .is("int2", "int4", "int8", "uuid", "bool", "bytea")
                            || (column.column().type().is("text", "varchar", "numeric")
                                && options.get(Option.ON_UNREPRESENTABLE).equals("fail"))));
  }

  /** Returns the SQL of the key, if it is one exact integer in PostgreSQL as in Spark. */
  Optional<String> integerSql() {
    Column column = mapped().get(0).column();
    return Optional.of(Quote.name(column.name()))
        .filter(
            sql ->
                isExact()
                    && KeySet.isInteger(schema())
                    && column.type().is("int2", "int4", "int8"));
  }

  private List<MappedColumn> mapped() {
    return places.stream().map(table.columns().mapped()::get).toList();
  }
}
