package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.SparkSession;

final class OpenSnapshotProcedure extends Procedure {
  /** By id. Any session of this driver may close one; each also closes itself at snapshotMaxAge. */
  static final Map<String, Snapshot> OPEN = new ConcurrentHashMap<>();

  OpenSnapshotProcedure() {
    super("open_snapshot", "Opens a snapshot for reads to share.", OPTIONS);
  }

  @Override
  Result call(Arguments call) {
    Snapshot snapshot = EachBatch.snapshot(SparkSession.active(), call.options());
    OPEN.put(snapshot.id(), snapshot);
    return Result.of("snapshot_id STRING", snapshot.id());
  }
}
