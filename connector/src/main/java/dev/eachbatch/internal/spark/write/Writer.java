package dev.eachbatch.internal.spark.write;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.spark.compat.CommitRight;
import dev.eachbatch.internal.spark.write.Attempts.Trace;
import dev.eachbatch.internal.types.CopyRow;
import dev.eachbatch.internal.write.BatchWriter;
import dev.eachbatch.internal.write.WriteSpec;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.jspecify.annotations.Nullable;

/**
 * One attempt at one partition. Most writes can simply be done again; for the others, one attempt
 * runs at a time, and learns what those before it have left.
 */
final class Writer implements DataWriter<InternalRow> {
  private record Done() implements WriterCommitMessage {}

  private final WriterFactory factory;
  private final WriteSpec spec;
  private final Map<List<@Nullable String>, Queue<Integer>> shapes = new HashMap<>();
  private final TaskContext task = TaskContext.get();
  private final Session session;
  private final BatchWriter batchWriter;
  private final CopyRow copyRow = new CopyRow();
  private @Nullable Trace earlier;
  private List<String> error = List.of();

  Writer(WriterFactory factory, Session session) {
    this.factory = factory;
    this.spec = factory.spec();
    factory.shapes().forEach((row, numbers) -> shapes.put(row, new ArrayDeque<>(numbers)));
    this.session = session;
    this.batchWriter = new BatchWriter(session, spec);
  }

  @Override
  public void write(InternalRow row) throws IOException {
    RowEncoder encoder = factory.encoder();
    try {
      if (earlier == null && !spec.repeatable()) {
        claim();
      }
      if (spec.binary()) {
        batchWriter.add(encoder.texts(row, spec.keyColumns()), encoder.binary(row, copyRow));
      } else {
        List<@Nullable String> texts = encoder.texts(row, spec.columns());
        batchWriter.add(texts, shape(texts));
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
    return new Done();
  }

  @Override
  public void abort() {
    session.close();
    if (earlier != null) {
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
  }

  private void claim() throws IOException {
    int partition = task.partitionId();
    CommitRight.claim(task);
    earlier = Attempts.swap(factory.attempts(), partition, Trace.UNKNOWN);
    if (earlier.rows() > 0 && spec.operation() == Operation.INSERT) {
      throw earlier.error().isEmpty()
          ? Errors.data(
              "Cannot write to %s: task %d was lost after it began to insert, and would now insert rows twice. Its batches stay: remove them and write again, or write with operation=upsert.",
              spec.table(), partition)
          : Errors.unpack(earlier.error());
    }
    batchWriter.repeating(earlier.rows());
  }

  /** Rows that look alike come to one task, and it is all one which of them gets which shape. */
  private int shape(List<@Nullable String> row) {
    return shapes.isEmpty() ? 0 : requireNonNull(shapes.get(row)).remove();
  }

  private TaskFailure failed(EachBatchException e) {
    error = Errors.pack(e);
    return new TaskFailure(e);
  }
}
