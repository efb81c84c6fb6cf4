package dev.eachbatch.internal.stream.spark;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.reader.ReadTask;
import dev.eachbatch.internal.read.spark.reader.ReaderFactory;
import dev.eachbatch.internal.read.spark.scan.StreamFactory;
import dev.eachbatch.internal.stream.Lookback;
import dev.eachbatch.internal.stream.MergedIndex;
import dev.eachbatch.internal.stream.StreamKey;
import dev.eachbatch.internal.stream.StreamWatermark;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.connector.read.streaming.Offset;
import org.apache.spark.sql.connector.read.streaming.ReadLimit;
import org.apache.spark.sql.connector.read.streaming.ReadMaxRows;
import org.apache.spark.sql.connector.read.streaming.SupportsTriggerAvailableNow;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Streams a table's new rows in key order. An offset is a position in the key, and a micro-batch is
 * the key range between two offsets, read in batches like any other scan.
 */
public final class EachBatchStream implements MicroBatchStream, SupportsTriggerAvailableNow {
  public static final StreamFactory FACTORY = EachBatchStream::new;

  private static final Logger LOG = LoggerFactory.getLogger(EachBatchStream.class);

  /** How long an ordinary trigger waits for open transactions. The next trigger looks again. */
  private static final Duration PATIENCE = Duration.ofSeconds(2);

  private static final Duration UNTIL_SETTLED = Duration.ofDays(365_000);

  private final ResolvedTable target;
  private final Key key;
  private final ReadRequest request;
  private final PartitionReaderFactory readers;
  private final SparkContext context;
  private final Session session;
  private final MergedIndex index;
  private final StreamTypes types;
  private @Nullable StreamWatermark watermark;
  private @Nullable Lookback lookback;
  private volatile boolean stopped;
  private boolean availableNow;

  /** The safe position that micro-batches are working toward. AvailableNow sets it only once. */
  private @Nullable RangeEnd goal;

  /** The batches that latestOffset has found, so that planning need not walk them again. */
  private MergedIndex.@Nullable Run walked;

  EachBatchStream(ReadRequest request, ReaderFactory readers, SparkContext context) {
    this.request = request;
    this.target = request.path().target();
    this.key = StreamKey.of(target);
    this.readers = readers.onlyOnPrimary(StreamKey.needsPrimary(target));
    this.context = context;
    // Spark creates a stream on the thread that runs it, and stops it by interrupting that thread.
    Thread runner = Thread.currentThread();
    this.session =
        Sessions.of(target.options(), context.applicationId())
            .onlyOnPrimary(StreamKey.needsPrimary(target))
            .open("stream", () -> stopped || runner.isInterrupted());
    this.index = new MergedIndex(session, target, target.source(), key);
    this.types = new StreamTypes(target, Field.schema(readers.fields()));
    String remedy =
        "To read them a few at a time, grant SELECT on the partitions of a hash, and on the columns that the table is partitioned by.";
    target.advice().forEach(LOG::warn);
    target.lockAdvice(MergedIndex.locks(target), remedy).forEach(LOG::warn);
  }

  @Override
  public Offset initialOffset() {
    return checkpoint(Position.of(target, StreamKey.start(session, target, key)));
  }

  @Override
  public Offset deserializeOffset(String json) {
    Checkpoint checkpoint = new Checkpoint(json);
    verifiedEnd(checkpoint);
    return checkpoint;
  }

  @Override
  public ReadLimit getDefaultReadLimit() {
    return ReadLimit.maxRows(target.options().get(Option.MAX_ROWS_PER_TRIGGER));
  }

  @Override
  public void prepareForTriggerAvailableNow() {
    availableNow = true;
  }

  @Override
  public Offset latestOffset(Offset start, ReadLimit limit) {
    RangeEnd from = verifiedEnd(start);
    Position position = Position.parse(start.json());
    try {
      if (lookback == null) {
        lookback = new Lookback(session, target, key);
        lookback.verify(position);
      }
      if (goal == null || (goal.equals(from) && !availableNow)) {
        watermark = watermark == null ? new StreamWatermark(session, target, key) : watermark;
        // Trigger.Once has no row limit and, like AvailableNow, gets no second look.
        boolean onlyChance = availableNow || !(limit instanceof ReadMaxRows);
        goal = watermark.beyond(from, onlyChance ? UNTIL_SETTLED : PATIENCE).orElse(from);
      }
      if (goal.equals(from)) {
        lookback.verify(position);
        return start;
      }
      long mostRows = limit instanceof ReadMaxRows most ? most.maxRows() : Long.MAX_VALUE;
      walked = index.run(new Range.Keys(from, goal), planner().batchRows(), mostRows);
      return checkpoint(lookback.advance(position, walked.keys().to()));
    } catch (PostgresException failure) {
      throw translate(failure);
    }
  }

  @Override
  public Offset latestOffset() {
    throw new UnsupportedOperationException("Spark calls latestOffset(Offset, ReadLimit) instead.");
  }

  @Override
  public InputPartition[] planInputPartitions(Offset start, Offset end) {
    Range.Keys range = new Range.Keys(verifiedEnd(start), verifiedEnd(end));
    if (range.from().equals(range.to())) {
      return new InputPartition[0];
    }
    try {
      if (walked == null || !walked.keys().equals(range)) {
        walked = index.run(range, planner().batchRows(), Long.MAX_VALUE);
      }
    } catch (PostgresException failure) {
      throw translate(failure);
    }
    return ReadTask.all(planner().plan(walked.batches())).toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return readers;
  }

  @Override
  public void commit(Offset end) {}

  @Override
  public void stop() {
    stopped = true;
    session.close();
  }

  @Override
  public String toString() {
    return "eachbatch " + target.table().name();
  }

  private Checkpoint checkpoint(Position position) {
    return new Checkpoint(position.typed(types.stored()).json());
  }

  private Planner planner() {
    return new Planner(session, request, context.defaultParallelism());
  }

  /** Returns an offset's place in the key, and fails if it is for another table, key or schema. */
  private RangeEnd verifiedEnd(Offset offset) {
    Position position = Position.parse(offset.json());
    RangeEnd end = position.edge(target, Position.Use.CHECKPOINT);
    types.verify(position);
    return end;
  }

  /** Spark treats an error as part of a requested stop only if the error wraps an interruption. */
  private RuntimeException translate(PostgresException failure) {
    return stopped || Thread.currentThread().isInterrupted()
        ? new UncheckedIOException(new InterruptedIOException("The stream was stopped."))
        : failure.whileRunning("Cannot stream " + target.table().name());
  }

  private static final class Checkpoint extends Offset {
    private final String json;

    Checkpoint(String json) {
      this.json = json;
    }

    @Override
    public String json() {
      return json;
    }
  }
}
