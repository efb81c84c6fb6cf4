package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.spark.compat.Rows;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.read.LocalScan;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** The one row that a procedure returns. */
@SuppressWarnings("ArrayRecordComponent") // Spark's interface.
record Result(StructType readSchema, InternalRow[] rows) implements LocalScan {

  /** The columns as in CREATE TABLE, and a value for each. */
  static Result of(String columns, @Nullable Object... values) {
    StructType schema = StructType.fromDDL(columns);
    Object row = Rows.inward(schema).apply(RowFactory.create(values));
    return new Result(schema, new InternalRow[] {(InternalRow) row});
  }
}
