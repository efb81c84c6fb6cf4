package dev.eachbatch.internal.spark.write;

import java.util.function.Function;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.connector.write.streaming.StreamingWrite;

/** The driver's part in a job or a micro-batch. It has nothing to commit: each batch has. */
final class DriverWrite implements BatchWrite, StreamingWrite {
  private final Attempts attempts = new Attempts();
  private final Function<Attempts, WriterFactory> writers;

  DriverWrite(Function<Attempts, WriterFactory> writers) {
    this.writers = writers;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return writers.apply(attempts);
  }

  @Override
  public StreamingDataWriterFactory createStreamingWriterFactory(PhysicalWriteInfo info) {
    return writers.apply(attempts);
  }

  /** Spark would ask it after the rows are written. A {@link Writer} asks before. */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(WriterCommitMessage[] messages) {
    attempts.stop();
  }

  @Override
  public void commit(long epoch, WriterCommitMessage[] messages) {
    attempts.stop();
  }

  @Override
  public void abort(WriterCommitMessage[] messages) {
    attempts.stop();
  }

  @Override
  public void abort(long epoch, WriterCommitMessage[] messages) {
    attempts.stop();
  }
}
