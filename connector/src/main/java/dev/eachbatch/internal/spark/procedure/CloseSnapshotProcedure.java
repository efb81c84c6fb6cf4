package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Snapshot;
import dev.eachbatch.internal.common.Errors;
import java.util.Locale;

final class CloseSnapshotProcedure extends Procedure {

  CloseSnapshotProcedure() {
    super("close_snapshot", "Releases a snapshot.", "snapshot_id STRING NOT NULL");
  }

  @Override
  Result call(Arguments call) {
    String id = call.text("snapshot_id").strip().toUpperCase(Locale.ROOT);
    Snapshot snapshot = OpenSnapshotProcedure.OPEN.remove(id);
    if (snapshot == null) {
      throw Errors.configuration(
          "Snapshot %s is not open. Give a snapshot_id that open_snapshot has returned.", id);
    }
    snapshot.close();
    return Result.of("snapshot_id STRING", id);
  }
}
