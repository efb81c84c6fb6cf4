package dev.eachbatch.internal.read;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;

/** Takes the messages of a binary COPY, and holds their rows until they are handed on. */
public interface RowSink {
  /** Starts on a new statement's output, forgetting all rows. */
  void start();

  /** Names the table and the batch of the rows that follow, for an error about a value. */
  void from(String origin);

  /** The message is the sink's to keep. */
  void accept(byte[] message);

  /** Fails unless the output was complete. */
  void finish();

  /** The rows held. */
  long rows();

  /** The size of the messages that those rows came in. */
  long bytes();

  /** The same error, told with the origin of the rows that it is about. */
  static EachBatchException unreadable(String origin, EachBatchException error) {
    return Errors.reworded(error, "Cannot read " + origin + ": " + error.getMessage());
  }

  /** In place of an OutOfMemoryError. With that as its cause, Spark would exit. */
  static EachBatchException rowTooLarge() {
    return Errors.data(
        "a row is too large for the %d MB heap. Give Spark more memory, or leave its largest column out.",
        Runtime.getRuntime().maxMemory() >> 20);
  }
}
