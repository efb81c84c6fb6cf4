package dev.eachbatch.internal.spark.catalog;

import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.spark.table.WriteOnlyTable;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.spark.PartialOverwrites;
import dev.eachbatch.internal.write.staging.NewTable;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.types.StructType;

/** The table of a CREATE TABLE or a REPLACE TABLE, which nobody sees before its rows are in. */
final class StagedCreation extends WriteOnlyTable implements StagedTable {
  private final SparkSession spark;
  private final NewTable table;

  StagedCreation(SparkSession spark, Options options, NewTable table, StructType columns) {
    super(spark, options, columns, new WriteMode.Create(table));
    this.spark = spark;
    this.table = table;
  }

  @Override
  protected Options options(Options settled, LogicalWriteInfo info) {
    Options options = settled.overridden(info.options().asCaseSensitiveMap());
    if (table.replaces()) {
      PartialOverwrites.refuse(options, true, false);
    }
    return options;
  }

  @Override
  public void commitStagedChanges() {
    try (table;
        Cancellation cancelled = Cancellation.of(spark.sparkContext(), "publish of " + table)) {
      table.publish(cancelled);
    }
  }

  @Override
  public void abortStagedChanges() {
    table.close();
  }
}
