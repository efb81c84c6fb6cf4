package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.BatchReader;
import dev.eachbatch.internal.snapshot.spark.SnapshotClaim;
import java.util.List;
import java.util.Optional;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/**
 * Makes the readers. Spark reuses it for later actions, so it holds no snapshot's id.
 *
 * @param claim by which to get the action's snapshot, if it has one of its own
 * @param primaryOnly whether a standby may lack rows that the plan counts on
 */
public record ReaderFactory(
    List<Field> fields, String applicationId, @Nullable SnapshotClaim claim, boolean primaryOnly)
    implements ColumnarReaders {

  @Override
  public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
    ReadTask task = (ReadTask) partition;
    Options options = task.spec().options();
    TaskContext context = TaskContext.get();
    Optional<String> snapshotId = options.find(Option.SNAPSHOT_ID);
    // One statement shows one moment by itself, unless other tables must share that.
    if (claim != null && (claim.shared() || !task.spec().whole())) {
      snapshotId = claim.snapshotId(context);
      task = snapshotId.isPresent() ? task : task.alone();
    }
    Session session =
        Sessions.of(options, applicationId)
            .inTask(context.partitionId())
            .under(snapshotId)
            .onlyOnPrimary(primaryOnly)
            .open(task.spec().table(), context::isInterrupted);
    return new ChunkReader(
        new BatchReader(session, task.spec(), task.partition()),
        fields,
        task.spec().limit() == BatchSql.NO_LIMIT && !task.spec().rate().limited());
  }
}
