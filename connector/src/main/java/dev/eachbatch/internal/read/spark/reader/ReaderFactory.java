package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.BatchReader;
import dev.eachbatch.internal.read.ReadSpec;
import dev.eachbatch.internal.snapshot.spark.SnapshotClaim;
import java.util.List;
import java.util.Optional;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/**
 * Creates each task's reader. Spark reuses the factory for later actions, so it holds a claim to a
 * snapshot, and never a snapshot's id.
 *
 * @param claim null unless each action opens its own snapshot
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
    // A single statement is consistent by itself, unless other tables must share its snapshot.
    if (claim != null && (claim.shared() || !task.spec().indivisible())) {
      snapshotId = claim.snapshotId(context);
      task = snapshotId.isPresent() ? task : task.asOneStatement();
    }
    Session session =
        Sessions.of(options, applicationId)
            .inTask(context.partitionId())
            .under(snapshotId)
            .onlyOnPrimary(primaryOnly)
            .open(task.spec().table(), context::isInterrupted);
    ReadSpec spec = task.spec();
    boolean readsAhead = spec.limit() == BatchSql.NO_LIMIT && !spec.rate().limited();
    return new ChunkReader(new BatchReader(session, spec, task.partition()), fields, readsAhead);
  }

  public ReaderFactory onlyOnPrimary(boolean only) {
    return new ReaderFactory(fields, applicationId, claim, only);
  }
}
