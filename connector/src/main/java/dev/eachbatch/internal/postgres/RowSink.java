package dev.eachbatch.internal.postgres;

/** Takes the messages of a binary COPY, and holds their rows until they are handed on. */
public interface RowSink {
  /**
   * Starts on a new statement's output, forgetting all rows.
   *
   * @param origin the table and the batch, for an error about a value
   */
  void start(String origin);

  /** The message is the sink's to keep. */
  void accept(byte[] message);

  /** Fails unless the output was complete. */
  void finish();

  /** The rows held. */
  long rows();

  /** The size of the messages that those rows came in. */
  long bytes();
}
