package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.write.WriteSpec;
import java.util.List;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.jspecify.annotations.Nullable;

/**
 * Makes the writers of a batch job or a stream.
 *
 * @param statementsByRow for the text of each row, the statements that write such rows; empty
 *     unless the rows of an INSERT differ in which columns are DEFAULT
 * @param coordinator the name under which the {@link WriteCoordinator} answers
 * @param pools whether a task may leave its connection in the pool
 */
record WriterFactory(
    WriteSpec spec,
    RowEncoder encoder,
    Map<List<@Nullable String>, List<Integer>> statementsByRow,
    String coordinator,
    boolean pools,
    String applicationId)
    implements DataWriterFactory, StreamingDataWriterFactory {
  @Override
  public TaskWriter createWriter(int partition, long task) {
    Sessions sessions = Sessions.of(spec.options(), applicationId).inTask(partition).writable();
    return new TaskWriter(
        this, sessions.open("write " + spec.table(), TaskContext.get()::isInterrupted));
  }

  @Override
  public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
    return createWriter(partition, task);
  }
}
