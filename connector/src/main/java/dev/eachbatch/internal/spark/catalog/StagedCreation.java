package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.write.NewTable;
import dev.eachbatch.internal.write.spark.EachBatchWrite;
import dev.eachbatch.internal.write.spark.PartialOverwrites;
import java.util.Set;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;

/** A table of CREATE or REPLACE TABLE, which nobody sees before its rows are in. */
final class StagedCreation implements StagedTable, SupportsWrite {
  private final SparkSession spark;
  private final Options options;
  private final NewTable table;
  private final StructType columns;
  private final boolean replaces;

  /** The options name its staging table. */
  StagedCreation(
      SparkSession spark, Options options, NewTable table, StructType columns, boolean replaces) {
    this.spark = spark;
    this.options = options;
    this.table = table;
    this.columns = columns;
    this.replaces = replaces;
  }

  @Override
  public String name() {
    return table.toString();
  }

  @Override
  @SuppressWarnings("deprecation") // Each other form ends in this one.
  public StructType schema() {
    return columns;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_WRITE, TableCapability.TRUNCATE, TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    Options own = options.overridden(info.options().asCaseSensitiveMap());
    if (replaces) {
      PartialOverwrites.refuse(own, true, false);
    }
    return new EachBatchWrite.Builder(spark, own, info.schema(), true, info.queryId(), false);
  }

  @Override
  public void commitStagedChanges() {
    try (table;
        Cancellation cancelled = Cancellation.of(spark.sparkContext(), "publish of " + table)) {
      table.publish(cancelled, replaces);
    }
  }

  @Override
  public void abortStagedChanges() {
    table.close();
  }
}
