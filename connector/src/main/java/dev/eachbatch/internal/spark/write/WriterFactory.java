package dev.eachbatch.internal.spark.write;

import dev.eachbatch.internal.jdbc.Sessions;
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
 * Makes the writers, of a batch job or a stream.
 *
 * @param shapes of the rows that have each text; or empty, if all rows have one shape
 * @param attempts the name of the {@link Attempts}; or empty, if the job is repeatable
 */
record WriterFactory(
    WriteSpec spec,
    RowEncoder encoder,
    Map<List<@Nullable String>, List<Integer>> shapes,
    String attempts,
    String applicationId)
    implements DataWriterFactory, StreamingDataWriterFactory {
  @Override
  public DataWriter<InternalRow> createWriter(int partition, long task) {
    Sessions sessions = Sessions.of(spec.options(), applicationId).inTask(partition).writable();
    return new Writer(
        this, sessions.open("write " + spec.table(), TaskContext.get()::isInterrupted));
  }

  @Override
  public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
    return createWriter(partition, task);
  }
}
