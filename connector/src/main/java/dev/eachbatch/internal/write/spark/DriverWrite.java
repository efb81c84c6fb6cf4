package dev.eachbatch.internal.write.spark;

import static java.util.stream.Collectors.toMap;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.write.WriteSpec;
import dev.eachbatch.internal.write.WriteTarget.WritePlan;
import dev.eachbatch.internal.write.staging.MicroBatch;
import dev.eachbatch.internal.write.staging.StagingLease;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The driver's part in every write, whether a job or a micro-batch. It has something to commit only
 * if the rows are staged.
 */
class DriverWrite implements BatchWrite, StreamingWrite {
  private static final Logger LOG = LoggerFactory.getLogger(DriverWrite.class);

  private final SparkContext context;
  private final String queryId;
  private final WritePlan plan;
  private final RowEncoder encoder;
  private final Map<List<@Nullable String>, List<Integer>> statementsByRow;
  private Optional<WriteCoordinator> coordinator = Optional.empty();
  private Optional<StagingLease> lease = Optional.empty();

  /** The query's id stays the same when a stream is restarted. */
  DriverWrite(
      SparkContext context,
      String queryId,
      WritePlan plan,
      RowEncoder encoder,
      Map<List<@Nullable String>, List<Integer>> statementsByRow) {
    this.context = context;
    this.queryId = queryId;
    this.plan = plan;
    this.encoder = encoder;
    this.statementsByRow = statementsByRow;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return begin(info);
  }

  @Override
  public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
    // The tasks of a continuous stream would outlive the first commit, which ends the write.
    Errors.refuse(
        "true".equals(context.getLocalProperty("__is_continuous_processing")),
        "A stream cannot write with a continuous trigger. Use one that makes micro-batches.");
    return begin(info);
  }

  /**
   * Spark would ask its coordinator after the rows are written. A {@link TaskWriter} asks before.
   */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {
    commit(messages, Optional.empty());
  }

  @Override
  public void commit(long epoch, WriterCommitMessage[] messages) {
    commit(messages, Optional.of(new MicroBatch(queryId, epoch)));
  }

  @Override
  public void abort(WriterCommitMessage[] messages) {
    coordinator.ifPresent(
        running -> LOG.warn("The write to {} has failed. {}", plan.spec().table(), running.halt()));
    end();
  }

  @Override
  public void abort(long epoch, WriterCommitMessage[] messages) {
    abort(messages);
  }

  final WriterFactory begin(PhysicalWriteInfo info) {
    WriteSpec spec = plan.spec().among(info.numPartitions());
    try (Session session = sessions().open("staging")) {
      StagingLease.dropOrphans(session);
    }
    lease = plan.commit().map(commit -> commit.open(sessions()));
    coordinator = Optional.of(new WriteCoordinator(context, spec));
    // On a cluster the next task may run elsewhere, while the pool here would keep its connection.
    boolean pools = context.isLocal() || info.numPartitions() <= spec.rate().tasks();
    return new WriterFactory(
        spec, encoder, statementsByRow, coordinator.get().start(), pools, context.applicationId());
  }

  private void commit(WriterCommitMessage[] messages, Optional<MicroBatch> microBatch) {
    try (Cancellation cancelled = Cancellation.of(context, "publish of " + plan.spec().table());
        Session session = sessions().open("publish", cancelled)) {
      List<TaskWriter.RowCounts> tasks =
          Stream.of(messages).map(TaskWriter.RowCounts.class::cast).toList();
      long given = tasks.stream().mapToLong(task -> task.given).sum();
      Map<Long, Long> sent = tasks.stream().collect(toMap(task -> task.attempt, task -> task.sent));
      long changed =
          plan.commit()
              .map(commit -> commit.publish(session, sent, microBatch))
              .orElseGet(() -> tasks.stream().mapToLong(task -> task.changed).sum());
      LOG.info(
          "The write to {} was given {} rows: {} changed, {} skipped.",
          plan.spec().table(),
          given,
          changed,
          Math.max(0, given - changed));
    } finally {
      end();
    }
  }

  private void end() {
    coordinator.ifPresent(WriteCoordinator::stop);
    coordinator = Optional.empty();
    lease.ifPresent(StagingLease::close);
  }

  private Sessions sessions() {
    return Sessions.of(plan.spec().options(), context.applicationId()).writable();
  }
}
