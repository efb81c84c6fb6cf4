package dev.eachbatch.internal.write.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.types.encode.CopyRow;
import dev.eachbatch.internal.spark.compat.CommitRight;
import dev.eachbatch.internal.write.BatchWriter;
import dev.eachbatch.internal.write.WriteSpec;
import dev.eachbatch.internal.write.spark.Attempts.Trace;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.util.TaskFailureListener;
import org.jspecify.annotations.Nullable;

/**
 * One attempt at one partition. Most writes can simply be done again, and staged rows say which
 * attempt they are of. For the others, one attempt runs at a time, and learns what those before it
 * have left.
 */
final class Writer implements DataWriter<InternalRow> {
  /** It was given so many rows, has sent so many of those, and has changed so many. */
  record Done(long attempt, long given, long rows, long changed) implements WriterCommitMessage {}

  private static final long[] NO_TAGS = {};

  /** The bits of a row's place that count within its partition. */
  private static final int ROW_BITS = 40;

  private final WriterFactory factory;
  private final WriteSpec spec;
  private final Map<List<@Nullable String>, Queue<Integer>> shapes = new HashMap<>();
  private final TaskContext task = TaskContext.get();
  private final Session session;
  private final WriteCoordinator.Task turn;
  private final BatchWriter batchWriter;
  private final CopyRow copyRow = new CopyRow();
  private @Nullable Trace earlier;
  private long place;
  private long given;
  private String cause = "";
  private List<String> error = List.of();

  Writer(WriterFactory factory, Session session) {
    this.factory = factory;
    this.spec = factory.spec();
    factory.rows().shapes().forEach((row, numbers) -> shapes.put(row, new ArrayDeque<>(numbers)));
    this.session = session;
    this.turn = new WriteCoordinator.Task(factory.turns(), task);
    this.batchWriter = new BatchWriter(session, spec, turn);
    this.place = (long) task.partitionId() << ROW_BITS;
    task.addTaskFailureListener(
        (TaskFailureListener)
            (context, failure) ->
                cause = ExceptionUtils.getRootCauseMessage(failure).lines().findFirst().orElse(""));
  }

  @Override
  public void write(InternalRow row) throws IOException {
    write(row, 0);
  }

  /** It has that shape, unless its text tells another. */
  void write(InternalRow row, int usual) throws IOException {
    RowEncoder encoder = factory.rows().encoder();
    try {
      if (earlier == null && !factory.attempts().isEmpty()) {
        claim();
      }
      List<@Nullable String> texts =
          encoder.texts(
              row, spec.binary() && shapes.isEmpty() ? spec.keyColumns() : spec.columns());
      given++;
      if (!spec.sequences().isEmpty()) {
        batchWriter.numbered(
            spec.sequences().stream()
                .mapToLong(
                    sequence -> encoder.number(row, sequence.column()).orElse(sequence.beginning()))
                .toArray());
      }
      // Rows that look alike come to one task, and it is all one which of them gets which shape.
      int shape = shapes.isEmpty() ? usual : requireNonNull(shapes.get(texts)).remove();
      long[] tags = spec.staged() ? new long[] {task.taskAttemptId(), place++, shape} : NO_TAGS;
      if (spec.binary()) {
        batchWriter.add(texts, encoder.binary(row, copyRow, tags));
      } else {
        for (long tag : tags) {
          texts.add(Long.toString(tag));
        }
        batchWriter.add(texts, shape);
      }
    } catch (EachBatchException e) {
      throw failed(e);
    }
  }

  @Override
  public WriterCommitMessage commit() {
    try {
      batchWriter.finish();
    } catch (EachBatchException e) {
      throw failed(e);
    }
    return new Done(task.taskAttemptId(), given, batchWriter.written(), batchWriter.changed());
  }

  @Override
  public void abort() {
    session.close();
    if (earlier != null) {
      if (error.isEmpty() && spent()) {
        error = Errors.pack(turn.fail(lost("failed (" + cause + ")"), true));
      }
      Attempts.swap(
          factory.attempts(),
          task.partitionId(),
          earlier.rows() >= batchWriter.written()
              ? earlier
              : new Trace(batchWriter.written(), error));
    }
  }

  @Override
  public void close() {
    session.close();
    if (!factory.pools()) {
      session.link().emptyPool();
    }
    turn.leave();
  }

  private void claim() throws IOException {
    CommitRight.claim(task);
    earlier = Attempts.swap(factory.attempts(), task.partitionId(), Trace.UNKNOWN);
    if (earlier.rows() > 0 && inserts()) {
      throw earlier.error().isEmpty() ? lost("was lost") : Errors.unpack(earlier.error());
    }
    batchWriter.repeating(earlier.rows());
  }

  private boolean inserts() {
    return !spec.operation().needsRow();
  }

  /** Whether it has done what no other attempt can do again. */
  private boolean spent() {
    return earlier != null && inserts() && (batchWriter.written() > 0 || earlier.rows() > 0);
  }

  private EachBatchException lost(String how) {
    return Errors.data(
        "Cannot write to %s: task %d %s after it began to insert, and would now insert rows twice. Write with atomic=true, or with operation=upsert.",
        spec.table(), task.partitionId(), how);
  }

  /** An outage or a trigger's error may pass. One in the rows or the SQL stops the whole write. */
  private TaskFailure failed(EachBatchException e) {
    boolean mayPass = e.kind() == Kind.UNAVAILABLE || e.sqlState().orElse("").startsWith("P0");
    EachBatchException told = turn.fail(e, !mayPass || spent());
    error = Errors.pack(told);
    return new TaskFailure(told);
  }
}
