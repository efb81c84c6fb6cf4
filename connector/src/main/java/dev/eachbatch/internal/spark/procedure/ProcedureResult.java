package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.spark.compat.Rows;
import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.read.LocalScan;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** The rows that a procedure returns. */
@SuppressWarnings("ArrayRecordComponent") // LocalScan requires an array.
record ProcedureResult(StructType readSchema, InternalRow[] rows) implements LocalScan {

  /** Returns one row. The columns are written as in CREATE TABLE, with one value for each. */
  static ProcedureResult of(String columns, @Nullable Object... values) {
    return ofRows(columns, List.of(RowFactory.create(values)));
  }

  static ProcedureResult ofRows(String columns, List<Row> rows) {
    StructType schema = StructType.fromDDL(columns);
    return new ProcedureResult(
        schema, rows.stream().map(Rows.inward(schema)).toArray(InternalRow[]::new));
  }
}
