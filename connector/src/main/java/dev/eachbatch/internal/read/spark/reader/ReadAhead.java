package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.read.BatchReader;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.jspecify.annotations.Nullable;

/**
 * Fetches batches on a thread of its own, one ahead of Spark and no more. So the server works while
 * Spark does, and a slow consumer still holds nothing open.
 */
final class ReadAhead {
  /** Rows; or none, at the partition's end or after a failure. */
  private record Fetched(Optional<Chunks> rows, @Nullable Throwable failure) {}

  private final BlockingQueue<Chunks> empty = new LinkedBlockingQueue<>();
  private final BlockingQueue<Fetched> full = new LinkedBlockingQueue<>();
  private final BatchReader batchReader;
  private final Thread thread = new Thread(this::run, "eachbatch-read-ahead");

  /** It takes the reader over, and closes it. */
  ReadAhead(BatchReader batchReader, Chunks spare) {
    this.batchReader = batchReader;
    empty.add(spare);
    thread.setDaemon(true);
  }

  ReadAhead start() {
    thread.start();
    return this;
  }

  /** Takes back the rows that Spark has used up, and waits for the next. */
  Optional<Chunks> exchange(Chunks used) {
    empty.add(used);
    try {
      Fetched fetched = full.take();
      if (fetched.rows().isEmpty()) {
        full.add(fetched);
      }
      return fetched.failure() == null
          ? fetched.rows()
          : ExceptionUtils.<Optional<Chunks>>rethrow(fetched.failure());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw PostgresException.permanent(Kind.UNAVAILABLE, "the job was cancelled", e);
    }
  }

  void close() {
    batchReader.cancel();
    thread.interrupt();
  }

  private void run() {
    Throwable failure = null;
    try (batchReader) {
      for (Chunks chunks = empty.take();
          batchReader.fetch(chunks.clear(), () -> !empty.isEmpty());
          chunks = empty.take()) {
        full.add(new Fetched(Optional.of(chunks), null));
      }
    } catch (Throwable e) {
      failure = e;
    }
    full.add(new Fetched(Optional.empty(), failure));
  }
}
