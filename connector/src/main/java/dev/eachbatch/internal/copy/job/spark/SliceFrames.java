package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/**
 * Reads slices as DataFrames, for any number of driver threads. A read waits until its tasks fit
 * within the job's connections.
 */
public final class SliceFrames implements AutoCloseable {
  /** Less than this is not worth another task. */
  private static final long BYTES_EACH = 16 << 20;

  private final SparkSession spark;
  private final Worker.Setup setup;
  private final Semaphore connections;
  private final AtomicLong rows = new AtomicLong();
  private final String meter = "eachbatch-rows-" + UUID.randomUUID();
  private final DriverEndpoint endpoint =
      new DriverEndpoint(request -> List.of(rows.addAndGet((Long) request.get(0))));

  SliceFrames(SparkSession spark, Worker.Setup setup) {
    this.spark = spark;
    this.setup = setup;
    this.connections = new Semaphore(tasks(), true);
    endpoint.start(meter);
  }

  public SparkSession spark() {
    return spark;
  }

  /** Returns a column's name in the frames, which go by position so that no two names clash. */
  public static String column(int place) {
    return "c" + place;
  }

  private int tasks() {
    return (int) setup.rate().tasks();
  }

  /** Returns the number of rows that all reads have fetched so far. */
  long rows() {
    return rows.get();
  }

  /** Runs an action that computes a DataFrame of the slices once. They all have these fields. */
  public <T> T read(
      String table, StructType fields, List<TableSlice> slices, Function<Dataset<Row>, T> action) {
    List<SliceSource.SlicePartition> tasks =
        deal(slices).stream()
            .map(own -> new SliceSource.SlicePartition(setup, own, meter))
            .toList();
    try {
      connections.acquire(tasks.size());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Scheduler.interrupted(setup.title());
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

  /** A DataFrame needs one partition, even if it has no slice. */
  private List<List<TableSlice>> deal(List<TableSlice> slices) {
    long count = Math.min(tasks(), Amount.sum(slices, TableSlice::size).bytes() / BYTES_EACH + 1);
    return slices.isEmpty() ? List.of(List.of()) : TableSlice.split(slices, count);
  }
}
