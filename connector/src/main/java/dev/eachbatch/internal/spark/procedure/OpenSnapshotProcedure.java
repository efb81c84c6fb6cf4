package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.spark.table.SessionDefaults;
import org.apache.spark.sql.SparkSession;

final class OpenSnapshotProcedure extends Procedure {

  OpenSnapshotProcedure() {
    super("open_snapshot", "Opens a snapshot for reads to share.", OPTIONS);
  }

  @Override
  ProcedureResult call(Arguments call) {
    SparkSession spark = SparkSession.active();
    return ProcedureResult.of(
        "snapshot_id STRING",
        OpenSnapshots.of(spark)
            .open(spark, call.catalog(), SessionDefaults.options(spark, call.options())));
  }
}
