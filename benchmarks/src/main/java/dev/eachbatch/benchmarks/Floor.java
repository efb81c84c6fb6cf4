package dev.eachbatch.benchmarks;

import dev.eachbatch.Batch;
import dev.eachbatch.EachBatch;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.spark.sql.SparkSession;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyOut;

/**
 * The least that a read can cost through pgjdbc's own API: two connections fetch the same index
 * ranges by binary COPY, and decode nothing. The ranges are found beforehand, off the clock.
 */
final class Floor {
  private final String url;
  private final List<String> statements = new ArrayList<>();

  Floor(SparkSession spark, String url, String table) {
    this.url = url;
    for (Batch batch : EachBatch.table(spark, Map.of("url", url, "dbtable", table)).batches()) {
      statements.add("COPY (" + batch.sql() + ") TO STDOUT (FORMAT binary)");
    }
  }

  void fetch(long expectedRows) throws Exception {
    Queue<String> queue = new java.util.concurrent.ConcurrentLinkedQueue<>(statements);
    ExecutorService other = Executors.newSingleThreadExecutor();
    try {
      Future<Long> half = other.submit(() -> drain(queue));
      long rows = drain(queue) + half.get();
      if (rows != expectedRows) {
        throw new IllegalStateException("The floor fetched " + rows + " rows of " + expectedRows);
      }
    } finally {
      other.shutdown();
    }
  }

  private long drain(Queue<String> queue) throws SQLException {
    long rows = 0;
    try (Connection connection = DriverManager.getConnection(url);
        Statement settings = connection.createStatement()) {
      settings.execute(
          "SET jit = off; SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0");
      for (String sql = queue.poll(); sql != null; sql = queue.poll()) {
        CopyOut copy = connection.unwrap(PGConnection.class).getCopyAPI().copyOut(sql);
        while (copy.readFromCopy() != null) {
          // Decode nothing.
        }
        rows += copy.getHandledRowCount();
      }
    }
    return rows;
  }
}
