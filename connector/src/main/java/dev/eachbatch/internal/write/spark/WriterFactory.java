package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.write.WriteSpec;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.jspecify.annotations.Nullable;

/**
 * Makes the writers, of a batch job or a stream.
 *
 * @param turns the name of the {@link WriteCoordinator}
 * @param attempts that of the {@link Attempts}; or empty, if a task can simply be tried again
 * @param pools whether a task may leave its connection in the pool
 */
record WriterFactory(
    WriteSpec spec, Rows rows, String turns, String attempts, boolean pools, String applicationId)
    implements DataWriterFactory, StreamingDataWriterFactory {
  /**
   * How rows are sent.
   *
   * @param shapes of the rows that have each text; or empty, if all rows have one shape
   */
  record Rows(RowEncoder encoder, Map<List<@Nullable String>, List<Integer>> shapes)
      implements Serializable {}

  @Override
  public Writer createWriter(int partition, long task) {
    Sessions sessions = Sessions.of(spec.options(), applicationId).inTask(partition).writable();
    return new Writer(
        this, sessions.open("write " + spec.table(), TaskContext.get()::isInterrupted));
  }

  @Override
  public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
    return createWriter(partition, task);
  }
}
