package dev.eachbatch.internal.spark.compat;

import java.util.Iterator;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.CatalystTypeConverters;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericRowWithSchema;
import org.apache.spark.sql.execution.ColumnarToRowExec;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.WholeStageCodegenExec;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Converts between the values that users see and Catalyst's internal ones. */
public final class Rows {
  private Rows() {}

  public static Row of(StructType schema, Stream<?> values) {
    return new GenericRowWithSchema(values.toArray(), schema);
  }

  public static InternalRow internal(@Nullable Object[] values) {
    return new GenericInternalRow(values);
  }

  /**
   * Returns a converter to users' values. Spark's current settings pick the date and time classes.
   */
  public static UnaryOperator<Object> outward(DataType type) {
    return CatalystTypeConverters.createToScalaConverter(type)::apply;
  }

  public static UnaryOperator<Object> inward(DataType type) {
    return CatalystTypeConverters.createToCatalystConverter(type)::apply;
  }

  /** Collects a DataFrame as {@code collect} does, but leaves its rows as Spark holds them. */
  public static InternalRow[] collect(Dataset<Row> rows) {
    QueryExecution query = rows.queryExecution();
    return SQLExecution.withNewExecutionId(
        query, scala.Option.apply("collect"), () -> query.executedPlan().executeCollect());
  }

  /** Returns about how many bytes a row of {@link #collect} takes. */
  public static int size(InternalRow row) {
    return row instanceof org.apache.spark.sql.catalyst.expressions.UnsafeRow packed
        ? packed.getSizeInBytes()
        : Long.BYTES * row.numFields();
  }

  /**
   * Returns a DataFrame's rows as Spark holds them, in runs, which spares their conversion. The
   * rows of a bare columnar scan are not even copied out of its vectors.
   */
  public static JavaRDD<Iterator<InternalRow>> unconverted(Dataset<Row> rows) {
    if (rows.queryExecution().executedPlan() instanceof WholeStageCodegenExec stage
        && stage.child() instanceof ColumnarToRowExec conversion) {
      return conversion.child().executeColumnar().toJavaRDD().map(ColumnarBatch::rowIterator);
    }
    return rows.queryExecution().toRdd().toJavaRDD().mapPartitions(all -> List.of(all).iterator());
  }
}
