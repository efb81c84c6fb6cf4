package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;

/**
 * How time, planning and balance change with ten times the rows. It has a JVM of its own, with a
 * small heap.
 */
public final class Scale {
  private static final String HEAP = "512m";

  private Scale() {}

  static void fork(Bench bench) throws Exception {
    ProcessBuilder child =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "@.mvn/spark.args",
                "-Xmx" + HEAP,
                "-Drows=" + Bench.ROWS,
                "-Druns=" + Bench.RUNS,
                Scale.class.getName())
            .inheritIO();
    child.environment().put("CLASSPATH", System.getProperty("java.class.path"));
    child.environment().put("BENCHMARK_URL", bench.tables().url());
    if (child.start().waitFor() != 0) {
      throw new IllegalStateException("The suite scale failed.");
    }
  }

  public static void main(String[] args) throws Exception {
    Tables tables = new Tables(requireNonNull(System.getenv("BENCHMARK_URL")));
    String narrow = "SELECT g::bigint AS id, g %% 1000 AS v FROM generate_series(1, %d) g";
    try (SparkSession spark = Bench.startSpark()) {
      Bench bench = new Bench(spark, tables, new Chart());
      compare(
          bench,
          tables.derive(
              "events_" + Bench.ROWS / 10,
              "SELECT * FROM events WHERE id <= " + Bench.ROWS / 10 + " ORDER BY id"),
          "events");
      compare(
          bench,
          tables.derive("narrow_" + Bench.ROWS, narrow.formatted(Bench.ROWS)),
          tables.derive("narrow_" + 10 * Bench.ROWS, narrow.formatted(10 * Bench.ROWS)));
    }
  }

  private static void compare(Bench bench, String small, String large) throws Exception {
    Race race = new Race("Ten times the rows, in a heap of " + HEAP);
    List<Watch> watches = List.of(new Watch(bench, small), new Watch(bench, large));
    watches.forEach(watch -> race.add(watch.table, watch::read));
    race.run();
    System.out.println();
    for (Watch watch : watches) {
      System.out.printf(
          "%s: the first task starts after %s s, and the largest has %s times the mean's rows.%n",
          watch.table, Spread.of(watch.waits), Spread.of(watch.skews));
    }
  }

  /** Reads a table, and notes when its tasks start and how many rows they have. */
  private static final class Watch extends org.apache.spark.scheduler.SparkListener {
    final String table;
    final List<Double> waits = new ArrayList<>();
    final List<Double> skews = new ArrayList<>();
    private final Bench bench;
    private final Queue<org.apache.spark.scheduler.SparkListenerTaskEnd> tasks =
        new ConcurrentLinkedQueue<>();

    Watch(Bench bench, String table) {
      this.bench = bench;
      this.table = table;
    }

    @Override
    public void onTaskEnd(org.apache.spark.scheduler.SparkListenerTaskEnd task) {
      tasks.add(task);
    }

    void read() throws TimeoutException {
      SparkContext context = bench.spark().sparkContext();
      tasks.clear();
      context.addSparkListener(this);
      long start = System.currentTimeMillis();
      Bench.consume(bench.read("eachbatch", bench.plain(table)));
      context.listenerBus().waitUntilEmpty();
      context.removeSparkListener(this);
      waits.add(
          1e-3
              * tasks.stream()
                  .mapToLong(task -> task.taskInfo().launchTime() - start)
                  .min()
                  .orElseThrow());
      LongSummaryStatistics rows =
          tasks.stream()
              .mapToLong(task -> task.taskMetrics().inputMetrics().recordsRead())
              .summaryStatistics();
      skews.add(rows.getMax() / rows.getAverage());
    }
  }
}
