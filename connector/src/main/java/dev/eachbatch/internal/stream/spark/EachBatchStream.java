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
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.reader.ReadTask;
import dev.eachbatch.internal.read.spark.scan.StreamFactory;
import dev.eachbatch.internal.stream.Lookback;
import dev.eachbatch.internal.stream.MergedIndex;
import dev.eachbatch.internal.stream.StreamKey;
import dev.eachbatch.internal.stream.StreamWatermark;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.connector.read.streaming.Offset;
import org.apache.spark.sql.connector.read.streaming.ReadLimit;
import org.apache.spark.sql.connector.read.streaming.ReadMaxRows;
import org.apache.spark.sql.connector.read.streaming.SupportsTriggerAvailableNow;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reads onward from a checkpointed key. Each micro-batch is a key range, read in batches. */
public final class EachBatchStream implements MicroBatchStream, SupportsTriggerAvailableNow {
  public static final StreamFactory FACTORY = EachBatchStream::new;

  private static final Logger LOG = LoggerFactory.getLogger(EachBatchStream.class);

  /** How long an ordinary trigger waits for open transactions. The next one looks again. */
  private static final Duration PATIENCE = Duration.ofSeconds(2);

  private static final Duration UNTIL_SETTLED = Duration.ofDays(365_000);

  private final ReadRequest request;
  private final ResolvedTable target;
  private final Key key;
  private final PartitionReaderFactory readers;
  private final SparkContext context;
  private final Session session;
  private final MergedIndex index;
  private final StreamTypes types;
  private @Nullable StreamWatermark watermark;
  private @Nullable Lookback lookback;
  private volatile boolean stopped;
  private boolean availableNow;

  /** The safe end that micro-batches are working toward; with AvailableNow, the only one. */
  private @Nullable RangeEnd goal;

  private MergedIndex.@Nullable Run walked;

  EachBatchStream(
      ReadRequest request,
      StructType schema,
      Function<Boolean, PartitionReaderFactory> readers,
      SparkContext context) {
    this.request = request;
    this.target = request.path().target();
    this.key = StreamKey.of(target);
    this.readers = readers.apply(StreamKey.needsPrimary(target));
    this.context = context;
    // Spark makes a stream on the thread that runs it, and stops it by interrupting that thread.
    Thread runner = Thread.currentThread();
    this.session =
        Sessions.of(target.options(), context.applicationId())
            .onlyOnPrimary(StreamKey.needsPrimary(target))
            .open("stream", () -> stopped || runner.isInterrupted());
    this.index = new MergedIndex(session, target, target.source(), key);
    this.types = new StreamTypes(target, schema);
    target.advice().forEach(LOG::warn);
    target
        .lockAdvice(
            MergedIndex.locks(target),
            "To read them a few at a time, grant SELECT on the partitions of a hash, and on the columns that the table is partitioned by.")
        .forEach(LOG::warn);
  }

  @Override
  public Offset initialOffset() {
    return checkpoint(Position.of(target, StreamKey.start(session, target, key)));
  }

  @Override
  public Offset deserializeOffset(String json) {
    Checkpoint checkpoint = new Checkpoint(json);
    edge(checkpoint);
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
    RangeEnd from = edge(start);
    Position position = Position.parse(start.json());
    try {
      if (lookback == null) {
        lookback = new Lookback(session, target, key);
        lookback.verify(position);
      }
      if (goal == null || (goal.equals(from) && !availableNow)) {
        watermark = watermark == null ? new StreamWatermark(session, target, key) : watermark;
        goal =
            watermark
                .beyond(
                    from,
                    availableNow || !(limit instanceof ReadMaxRows) ? UNTIL_SETTLED : PATIENCE)
                .orElse(from);
      }
      if (goal.equals(from)) {
        lookback.verify(position);
        return start;
      }
      walked =
          index.run(
              new Range.Keys(from, goal),
              planner().batchRows(),
              limit instanceof ReadMaxRows most ? most.maxRows() : Long.MAX_VALUE);
      return checkpoint(lookback.advance(position, walked.keys().to()));
    } catch (PostgresException failure) {
      throw stopping(failure);
    }
  }

  @Override
  public Offset latestOffset() {
    throw new UnsupportedOperationException("Spark calls latestOffset(Offset, ReadLimit) instead.");
  }

  @Override
  public InputPartition[] planInputPartitions(Offset start, Offset end) {
    Range.Keys range = new Range.Keys(edge(start), edge(end));
    if (range.from().equals(range.to())) {
      return new InputPartition[0];
    }
    try {
      if (walked == null || !walked.keys().equals(range)) {
        walked = index.run(range, planner().batchRows(), Long.MAX_VALUE);
      }
    } catch (PostgresException failure) {
      throw stopping(failure);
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

  private RangeEnd edge(Offset offset) {
    Position position = Position.parse(offset.json());
    RangeEnd edge = position.edge(target, Position.Use.CHECKPOINT);
    types.verify(position);
    return edge;
  }

  /** Spark takes an error for part of a requested stop only if it wraps an interruption. */
  private RuntimeException stopping(PostgresException failure) {
    return stopped || Thread.currentThread().isInterrupted()
        ? new UncheckedIOException(new java.io.InterruptedIOException("The stream was stopped."))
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
