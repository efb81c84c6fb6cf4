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
 * Fetches batches on its own thread, at most one ahead of Spark. So the server works while Spark
 * does, and a slow consumer still holds no transaction open.
 */
final class ReadAhead {
  /** The outcome of one fetch. It has no rows at the partition's end, or after a failure. */
  private record Fetched(Optional<Chunks> rows, @Nullable Throwable failure) {}

  private final BlockingQueue<Chunks> empty = new LinkedBlockingQueue<>();
  private final BlockingQueue<Fetched> full = new LinkedBlockingQueue<>();
  private final BatchReader batchReader;
  private final Thread thread = new Thread(this::run, "eachbatch-read-ahead");

  /** Takes ownership of the reader, which the thread closes when it ends. */
  ReadAhead(BatchReader batchReader, Chunks spare) {
    this.batchReader = batchReader;
    empty.add(spare);
    thread.setDaemon(true);
  }

  ReadAhead start() {
    thread.start();
    return this;
  }

  /** Takes back the buffer that Spark has used up, and waits for the next full one. */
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
