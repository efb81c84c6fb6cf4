package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.read.spark.reader.PlannedSource;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Makes the DataFrames of {@link SliceFrames}. */
final class SliceSource {
  private SliceSource() {}

  /**
   * The slices of one Spark task, which all have the same fields.
   *
   * @param meter the name of the driver's endpoint that counts the rows read
   */
  record SlicePartition(Worker.Setup setup, List<TableSlice> slices, String meter)
      implements InputPartition {}

  /** Returns a DataFrame with one partition for each task, and columns named by position. */
  static Dataset<Row> load(
      SparkSession spark, String name, StructType fields, List<SlicePartition> tasks) {
    StructType schema = new StructType();
    for (StructField field : fields.fields()) {
      schema = schema.add(SliceFrames.column(schema.size()), field.dataType());
    }
    return PlannedSource.load(
        spark, name, schema, tasks, new SliceReader.Factory(), PlannedSource.Size.UNKNOWN);
  }
}
