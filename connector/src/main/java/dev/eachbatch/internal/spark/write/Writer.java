package dev.eachbatch.internal.spark.write;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.Sender;
import dev.eachbatch.internal.postgres.Session;
import dev.eachbatch.internal.types.CopyRow;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.jspecify.annotations.Nullable;

/**
 * One task's writer. It reports an error to the driver rather than throw it: Spark would run the
 * task again, up to the same error, and insert its earlier batches once more each time.
 */
final class Writer implements DataWriter<InternalRow> {
  private record Outcome(@Nullable EachBatchException error) implements WriterCommitMessage {}

  private final WriterFactory factory;
  private final RowEncoder encoder;
  private final Map<List<@Nullable String>, Queue<Integer>> shapes = new HashMap<>();
  private final Session session;
  private final Sender sender;
  private final CopyRow copyRow = new CopyRow();
  private @Nullable EachBatchException error;

  Writer(WriterFactory factory, Session session, Sender sender) {
    this.factory = factory;
    this.encoder = factory.encoder();
    factory.shapes().forEach((row, numbers) -> shapes.put(row, new ArrayDeque<>(numbers)));
    this.session = session;
    this.sender = sender;
  }

  /** On the driver: throws the first error that a task reported. */
  static void raise(WriterCommitMessage[] messages) {
    for (WriterCommitMessage message : messages) {
      if (message instanceof Outcome outcome && outcome.error() != null) {
        throw outcome.error();
      }
    }
  }

  @Override
  public void write(InternalRow row) {
    unlessFailed(
        () -> {
          if (factory.job().binary()) {
            sender.add(
                encoder.texts(row, factory.job().keyColumns()), encoder.binary(row, copyRow));
          } else {
            List<@Nullable String> texts = encoder.texts(row, factory.job().columns());
            sender.add(texts, shape(texts));
          }
        });
  }

  @Override
  public WriterCommitMessage commit() {
    unlessFailed(sender::finish);
    return new Outcome(error);
  }

  @Override
  public void abort() {
    session.close();
  }

  @Override
  public void close() {
    session.close();
  }

  /** Rows that look alike come to one task, and it is all one which of them gets which shape. */
  private int shape(List<@Nullable String> row) {
    return shapes.isEmpty() ? 0 : requireNonNull(shapes.get(row)).remove();
  }

  private void unlessFailed(Runnable step) {
    try {
      if (error == null) {
        step.run();
      }
    } catch (EachBatchException e) {
      error = e;
      session.close();
    }
  }
}
