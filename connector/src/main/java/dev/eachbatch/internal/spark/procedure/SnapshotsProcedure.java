package dev.eachbatch.internal.spark.procedure;

import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;

final class SnapshotsProcedure extends Procedure {
  SnapshotsProcedure() {
    super(
        "snapshots", "Lists the snapshots that open_snapshot has opened, and that are still open.");
  }

  @Override
  ProcedureResult call(Arguments call) {
    return ProcedureResult.ofRows(
        "snapshot_id STRING, opened TIMESTAMP, expires TIMESTAMP",
        OpenSnapshots.of(SparkSession.active()).list(call.catalog()).stream()
            .map(open -> RowFactory.create(open.snapshot().id(), open.opened(), open.expires()))
            .toList());
  }
}
