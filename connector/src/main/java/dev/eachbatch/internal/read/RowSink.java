package dev.eachbatch.internal.read;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.RowStream;

/** Takes the rows of a query, and holds them until they are handed on. */
public interface RowSink extends RowStream.Receiver {
  /** Forgets all rows, and starts on the output of a new statement. */
  void start();

  /** Names the table and the batch of the rows that follow, for errors about their values. */
  void from(String origin);

  /** Returns how many rows the sink holds. */
  long rows();

  /** Returns the size in which the held rows came. */
  long bytes();

  /** Adds the table and the batch to an error about a value. */
  static EachBatchException unreadable(String origin, EachBatchException error) {
    return Errors.reworded(error, "Cannot read " + origin + ": " + error.getMessage());
  }

  /** Replaces an OutOfMemoryError. Spark would stop the executor if it saw one, even as a cause. */
  static EachBatchException rowTooLarge() {
    return Errors.data(
        "a row is too large for the %d MB heap. Give Spark more memory, or leave its largest column out.",
        Runtime.getRuntime().maxMemory() >> 20);
  }
}
