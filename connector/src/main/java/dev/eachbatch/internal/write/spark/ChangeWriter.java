package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.spark.compat.Rows;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/**
 * Stages the rows of an UPDATE, a MERGE or a DELETE, each with its kind of change and its version.
 */
record ChangeWriter(TaskWriter writer, Factory factory) implements DeltaWriter<InternalRow> {
  /** A kind of change as a task needs it, with the columns that it sends. */
  record KindInputs(Operation operation, List<RowEncoder.Input> inputs) implements Serializable {}

  /**
   * Makes the writers.
   *
   * @param kinds in the order of {@link ChangeKinds}: a delete is first, and an insert last
   * @param compared the columns that only some updates assign
   * @param width how many columns a row has; its version is sent after them
   */
  record Factory(
      WriterFactory writers, List<KindInputs> kinds, List<RowEncoder.Input> compared, int width)
      implements DeltaWriterFactory {
    @Override
    public DeltaWriter<InternalRow> createWriter(int partition, long task) {
      return new ChangeWriter(writers.createWriter(partition, task), this);
    }
  }

  @Override
  public void delete(InternalRow metadata, InternalRow id) throws IOException {
    write(0, id, id.getUTF8String(0));
  }

  /** Sends a row as the update with the fewest columns that has all those that have changed. */
  @Override
  public void update(InternalRow metadata, InternalRow id, InternalRow row) throws IOException {
    RowEncoder encoder = factory.writers.encoder();
    List<RowEncoder.Input> changed = new ArrayList<>();
    for (RowEncoder.Input input : factory.compared) {
      if (!Objects.equals(
          encoder.text(row, input), encoder.text(metadata.getStruct(0, factory.width), input))) {
        changed.add(input);
      }
    }
    int kind = 0;
    while (factory.kinds.get(kind).operation != Operation.UPDATE
        || !factory.kinds.get(kind).inputs.containsAll(changed)) {
      kind++;
    }
    write(kind, row, id.getUTF8String(0));
  }

  @Override
  public void insert(InternalRow row) throws IOException {
    write(factory.kinds.size() - 1, row, null);
  }

  @Override
  public WriterCommitMessage commit() {
    return writer.commit();
  }

  @Override
  public void abort() {
    writer.abort();
  }

  @Override
  public void close() {
    writer.close();
  }

  private void write(int kind, InternalRow row, @Nullable UTF8String version) throws IOException {
    @Nullable Object[] values = new Object[factory.width + 1];
    for (RowEncoder.Input input : factory.kinds.get(kind).inputs) {
      values[input.ordinal()] = input.encoder().value(row, input.ordinal());
    }
    values[factory.width] = version;
    writer.write(Rows.internal(values), kind);
  }
}
