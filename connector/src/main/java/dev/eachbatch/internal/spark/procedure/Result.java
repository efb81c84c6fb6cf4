package dev.eachbatch.internal.spark.procedure;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/** The one row that a procedure returns. */
@SuppressWarnings("ArrayRecordComponent") // Spark's interface.
record Result(StructType readSchema, InternalRow[] rows)
    implements org.apache.spark.sql.connector.read.LocalScan {
  /**
   * The columns as in CREATE TABLE, and a value for each: a string, a number, a boolean, a list of
   * strings, or an Optional.
   */
  static Result of(String columns, Object... values) {
    return new Result(
        StructType.fromDDL(columns),
        new InternalRow[] {
          new GenericInternalRow(Arrays.stream(values).map(Result::catalyst).toArray())
        });
  }

  private static @Nullable Object catalyst(Object value) {
    if (value instanceof Optional<?> optional) {
      return optional.map(Result::catalyst).orElse(null);
    } else if (value instanceof List<?> list) {
      return new GenericArrayData(list.stream().map(Result::catalyst).toArray());
    }
    return value instanceof String text ? UTF8String.fromString(text) : value;
  }
}
