package dev.eachbatch.internal.spark.procedure;

import org.apache.spark.sql.SparkSession;

final class OpenSnapshotProcedure extends Procedure {

  OpenSnapshotProcedure() {
    super("open_snapshot", "Opens a snapshot for reads to share.", OPTIONS);
  }

  @Override
  ProcedureResult call(Arguments call) {
    SparkSession spark = SparkSession.active();
    String id = OpenSnapshots.of(spark).open(spark, call.catalog(), call.parsedOptions());
    return ProcedureResult.of("snapshot_id STRING", id);
  }
}
