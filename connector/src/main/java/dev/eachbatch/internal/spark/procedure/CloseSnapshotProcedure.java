package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.common.Errors;
import java.util.Locale;
import org.apache.spark.sql.SparkSession;

final class CloseSnapshotProcedure extends Procedure {

  CloseSnapshotProcedure() {
    super("close_snapshot", "Releases a snapshot.", "snapshot_id STRING NOT NULL");
  }

  @Override
  ProcedureResult call(Arguments call) {
    String id = call.text("snapshot_id").strip().toUpperCase(Locale.ROOT);
    boolean wasOpen = OpenSnapshots.of(SparkSession.active()).close(id);
    Errors.refuse(
        !wasOpen,
        "Snapshot %s is not open. Give a snapshot_id that open_snapshot has returned.",
        id);

    return ProcedureResult.of("snapshot_id STRING", id);
  }
}
