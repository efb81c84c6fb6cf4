package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.spark.compat.Cancellation;
import dev.eachbatch.internal.write.Publication;
import dev.eachbatch.internal.write.WritePlanner;
import dev.eachbatch.internal.write.WriteSpec;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;
import org.slf4j.LoggerFactory;

/**
 * The driver's part in a job or a micro-batch. It has something to commit only if the write is
 * atomic.
 */
class DriverWrite implements BatchWrite, StreamingWrite {
  private final SparkContext context;
  private final WritePlanner.Planned planned;
  private final String query;
  private final Supplier<WriterFactory.Rows> rows;
  private final Attempts attempts = new Attempts();
  private Optional<WriteCoordinator> turns = Optional.empty();
  private Optional<Publication.Open> staging = Optional.empty();

  /** The query's id stays the same when a stream is restarted. */
  DriverWrite(
      SparkContext context,
      WritePlanner.Planned planned,
      String query,
      Supplier<WriterFactory.Rows> rows) {
    this.context = context;
    this.planned = planned;
    this.query = query;
    this.rows = rows;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return begin(info);
  }

  @Override
  public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
    // Its tasks would outlive the first commit, which ends the write.
    Errors.refuse(
        "true".equals(context.getLocalProperty("__is_continuous_processing")),
        "A stream cannot write with a continuous trigger. Use one that makes micro-batches.");
    return begin(info);
  }

  /** Spark would ask it after the rows are written. A {@link Writer} asks before. */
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
    commit(messages, Optional.of(new Publication.Epoch(query, epoch)));
  }

  @Override
  public void abort(WriterCommitMessage[] messages) {
    turns
        .map(WriteCoordinator::halt)
        .ifPresent(
            outcome ->
                LoggerFactory.getLogger(DriverWrite.class)
                    .warn("The write to {} has failed. {}", planned.spec().table(), outcome));
    end();
  }

  @Override
  public void abort(long epoch, WriterCommitMessage[] messages) {
    abort(messages);
  }

  final WriterFactory begin(PhysicalWriteInfo info) {
    WriterFactory.Rows encoding = rows.get();
    WriteSpec spec = planned.spec().among(info.numPartitions());
    try (Session session = sessions().open("staging")) {
      WritePlanner.clearUp(session);
    }
    staging = planned.publication().map(publication -> publication.open(sessions()));
    turns = Optional.of(new WriteCoordinator(context, spec));
    // On a cluster the next task may run elsewhere, while the pool here keeps its connection.
    boolean pools = context.isLocal() || info.numPartitions() <= spec.rate().tasks();
    return new WriterFactory(
        spec,
        encoding,
        turns.get().start(),
        spec.repeatable() || spec.staged() ? "" : attempts.start(),
        pools,
        context.applicationId());
  }

  private void commit(WriterCommitMessage[] messages, Optional<Publication.Epoch> epoch) {
    try (Cancellation cancelled = Cancellation.of(context, "publish of " + planned.spec().table());
        Session session = sessions().open("publish", cancelled)) {
      List<Writer.Done> done = Stream.of(messages).map(Writer.Done.class::cast).toList();
      long given = done.stream().mapToLong(Writer.Done::given).sum();
      long changed =
          staging
              .map(
                  open ->
                      open.publish(
                          session,
                          done.stream()
                              .collect(Collectors.toMap(Writer.Done::attempt, Writer.Done::rows)),
                          epoch))
              .orElseGet(() -> done.stream().mapToLong(Writer.Done::changed).sum());
      LoggerFactory.getLogger(DriverWrite.class)
          .info(
              "The write to {} was given {} rows: {} changed, {} skipped.",
              planned.spec().table(),
              given,
              changed,
              Math.max(0, given - changed));
    } finally {
      end();
    }
  }

  private void end() {
    attempts.stop();
    turns.ifPresent(WriteCoordinator::stop);
    turns = Optional.empty();
    staging.ifPresent(Publication.Open::close);
  }

  private Sessions sessions() {
    return Sessions.of(planned.spec().options(), context.applicationId()).writable();
  }
}
