package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/**
 * Reads shares into Spark, for any number of threads, with no more tasks at once than the job may
 * have.
 */
final class Readers implements AutoCloseable {
  /** Less is not worth another task, nor another file. */
  private static final long BYTES_EACH = 16 << 20;

  private final SparkSession spark;
  private final Worker.Setup setup;
  private final Semaphore connections;
  private final AtomicLong rows = new AtomicLong();
  private final String meter = "eachbatch-rows-" + UUID.randomUUID();
  private final DriverEndpoint endpoint =
      new DriverEndpoint(request -> List.of(rows.addAndGet((Long) request.get(0))));

  Readers(SparkSession spark, Worker.Setup setup) {
    this.spark = spark;
    this.setup = setup;
    this.connections = new Semaphore(tasks(), true);
    endpoint.start(meter);
  }

  SparkSession spark() {
    return spark;
  }

  private int tasks() {
    return (int) setup.rate().tasks();
  }

  /** Those that have been read so far. */
  long rows() {
    return rows.get();
  }

  /** Runs an action that reads the DataFrame once. Each share has these fields. */
  <T> T read(
      String table, StructType fields, List<TableSlice> shares, Function<Dataset<Row>, T> action) {
    List<SliceSource.Task> tasks =
        deal(shares).stream().map(own -> new SliceSource.Task(setup, own, meter)).toList();
    try {
      connections.acquire(tasks.size());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Errors.unavailable("The %s was interrupted.", setup.title());
    }
    try {
      return action.apply(SliceSource.load(spark, table, fields, tasks));
    } finally {
      connections.release(tasks.size());
    }
  }

  @Override
  public void close() {
    endpoint.stop();
  }

  /** Into runs of about equal size. Neighbours stay together, as their keys often are. */
  private List<List<TableSlice>> deal(List<TableSlice> shares) {
    long total = shares.stream().mapToLong(share -> share.bytes() + 1).sum();
    long count = Math.min(tasks(), total / BYTES_EACH + 1);
    Map<Long, List<TableSlice>> runs = new TreeMap<>();
    long before = 0;
    for (TableSlice share : shares) {
      runs.computeIfAbsent(
              (before + share.bytes() / 2) * count / total, unused -> new ArrayList<>())
          .add(share);
      before += share.bytes() + 1;
    }
    return runs.isEmpty() ? List.of(List.of()) : List.copyOf(runs.values());
  }
}
