package dev.eachbatch.internal.spark.table;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.spark.EachBatchWrite;
import java.util.Set;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;

/** A Spark table that stands for one write, whose target and mode are settled already. */
public class WriteOnlyTable implements SupportsWrite {
  private final SparkSession spark;
  private final Options options;
  private final StructType schema;
  private final WriteMode mode;

  /** The options of a table that is being created name its staging table. */
  protected WriteOnlyTable(SparkSession spark, Options options, StructType schema, WriteMode mode) {
    this.spark = spark;
    this.options =
        mode instanceof WriteMode.Create create
            ? options.with(Option.DBTABLE, create.table().staged())
            : options;
    this.schema = schema;
    this.mode = mode;
  }

  @Override
  public String name() {
    return mode instanceof WriteMode.Create create
        ? create.table().toString()
        : options.get(Option.DBTABLE);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 requires this method.
  public StructType schema() {
    return schema;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_WRITE, TableCapability.TRUNCATE, TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new EachBatchWrite.Builder(
        spark, options(options, info), info, mode, mode instanceof WriteMode.Create);
  }

  /** Returns the options of the write. A subclass may add those that the statement gives. */
  protected Options options(Options settled, LogicalWriteInfo info) {
    return settled;
  }
}
