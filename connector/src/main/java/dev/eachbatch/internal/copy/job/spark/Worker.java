package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.selection.Secrets;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.BatchReader;
import dev.eachbatch.internal.read.ReadSpec;
import dev.eachbatch.internal.read.spark.reader.ChunkReader;
import dev.eachbatch.internal.throttle.Health;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.throttle.Throttles;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.collections4.map.LRUMap;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** A task's way to the database. It has one connection at a time. */
public final class Worker implements AutoCloseable {
  /** A share with more batches is read ahead, on a thread of its own. */
  private static final int FEW_BATCHES = 2;

  private static final Duration REPORT = Duration.ofMillis(250);

  /**
   * What all the tasks of a job have in common.
   *
   * @param rate also says how many tasks there are
   */
  public record Setup(
      Options options, String applicationId, String title, RowRate rate, Health health)
      implements Serializable {}

  private record Open(BatchReader batches, ChunkReader chunks) {}

  private final Setup setup;
  private final TaskContext context;
  private final Session session;
  private final Throttles throttles;
  private final boolean throttled;

  /** Those of the last table, whose next partition need not learn its catalog again. */
  private final Map<BatchSql, Open> open = new LRUMap<>(2);

  private LongConsumer report = rows -> {};
  private long reportedAt = System.nanoTime();
  private volatile long rows;

  private volatile String table = "";

  public Worker(Setup setup, TaskContext context) {
    this.setup = setup;
    this.context = context;
    this.session = connect();
    this.throttles =
        Throttles.of(session.under(Optional.empty()), setup.rate(), setup.health(), () -> table);
    this.throttled =
        setup.health().watches()
            || Stream.of(Option.MAX_ROWS_PER_SECOND, Option.BATCH_PAUSE)
                .anyMatch(setup.options()::has);
  }

  /** Starts on a chore, and tells the listener now and then how many rows it has read. */
  public void begin(LongConsumer listener) {
    report = listener;
    rows = 0;
  }

  /** Those that the chore has read. */
  public long rows() {
    return rows;
  }

  /** Whether Spark has ended the task. */
  public boolean killed() {
    return context.isInterrupted();
  }

  public void read(TableSlice share, Consumer<ColumnarBatch> sink) {
    readWhile(
        share,
        batch -> {
          sink.accept(batch);
          return true;
        });
  }

  /** Returns whether the sink took it all. */
  public boolean readWhile(TableSlice share, Predicate<ColumnarBatch> sink) {
    try (Reading reading = open(share)) {
      while (reading.next()) {
        if (!sink.test(reading.get())) {
          return false;
        }
      }
      return true;
    }
  }

  /** The last one must have been closed. */
  public Reading open(TableSlice share) {
    ReadSpec spec = share.table().spec();
    table = spec.table();
    List<Field> fields = share.table().fields();
    boolean large =
        share.rows() > FEW_BATCHES * spec.batchRows() && !throttled && share.table().bulky();
    if (large || share.pages().isEmpty()) {
      // The pool passes the connection on, and back.
      session.close();
      return new Reading(
          share,
          reader(large ? connect() : session, spec, fields, share.ranges(), large).chunks,
          false);
    }
    Open reader =
        open.computeIfAbsent(
            spec.sql(),
            sql -> reader(session, spec, fields, new Partition(List.of(), false), false));
    share.ranges().batches().forEach(reader.batches::add);
    return new Reading(share, reader.chunks, true);
  }

  @Override
  public void close() {
    open.values().forEach(reader -> reader.chunks.close());
    session.close();
  }

  /** Likewise, and the pool keeps no connection: the job's next task may run on another machine. */
  public void disconnect() {
    close();
    session.link().emptyPool();
  }

  /** The rows of one share. */
  public final class Reading implements AutoCloseable {
    private final TableSlice share;
    private final ChunkReader chunks;
    private final boolean shared;
    private boolean ended;

    private Reading(TableSlice share, ChunkReader chunks, boolean shared) {
      this.share = share;
      this.chunks = chunks;
      this.shared = shared;
    }

    @SuppressWarnings("NonAtomicVolatileUpdate") // Only the task's thread writes.
    public boolean next() {
      try {
        ended = !chunks.next();
      } catch (EachBatchException e) {
        throw Errors.about(
            table,
            share.table().secret() ? Secrets.outOfRead(e, table, share.pages().isEmpty()) : e);
      }
      rows += ended || !share.table().bulky() ? 0 : chunks.get().numRows();
      return !ended;
    }

    public ColumnarBatch get() {
      return chunks.get();
    }

    @Override
    public void close() {
      if (!shared || !ended) {
        open.remove(share.table().spec().sql());
        chunks.close();
      }
    }
  }

  private Open reader(
      Session through, ReadSpec spec, List<Field> fields, Partition ranges, boolean ahead) {
    BatchReader batches = new BatchReader(through, spec, ranges, throttles.limiter());
    batches.beforeBatch(this::awaitTurn);
    return new Open(batches, new ChunkReader(batches, fields, ahead));
  }

  private void awaitTurn() {
    if (throttled) {
      throttles.await(setup.options().get(Option.BATCH_PAUSE), setup.title());
    }
    if (System.nanoTime() - reportedAt > REPORT.toNanos()) {
      reportedAt = System.nanoTime();
      report.accept(rows);
    }
  }

  private Session connect() {
    return Sessions.of(setup.options(), setup.applicationId())
        .inTask(context.partitionId())
        .underGivenSnapshot()
        .open(setup.title(), context::isInterrupted);
  }
}
