package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.Backfill;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.commons.io.FileUtils;

/**
 * Each job on twice the usual rows and on twenty times as many, on a server of its own that holds
 * neither table in memory and bypasses the system's cache.
 */
final class Huge {
  private static final String ROWS =
      """
      SELECT g AS id, (g * 7919 %% 100000)::int AS user_id, (g %% 1000) / 7.0::float8 AS score,
        timestamptz '2024-01-01 00:00+00' + g * interval '1 second' AS created_at,
        (ARRAY['push','comment','merge','close','open'])[g %% 5 + 1] AS action
      FROM (SELECT generate_series(1, %d::int8) AS g) numbers""";

  private record Figures(double nanosEach, long megabytes) {}

  private Huge() {}

  /** Measures a backfill, which takes long; or else all the jobs that read. */
  static void run(Bench bench, boolean backfill) throws Exception {
    Path folder = Files.createTempDirectory("huge");
    Path data = folder.resolve("data");
    // The first size only warms the JVM up.
    List<Long> sizes = List.of(Bench.ROWS, 2 * Bench.ROWS, 20 * Bench.ROWS);
    try {
      try (EmbeddedPostgres server =
          Cold.builder(data)
              .setServerConfig("max_wal_size", "8GB")
              .setServerConfig("maintenance_work_mem", "2GB")
              .start()) {
        for (long rows : sizes) {
          new Tables(server.getJdbcUrl("postgres", "postgres"))
              .derive("rows_" + rows, ROWS.formatted(rows));
        }
      }
      try (EmbeddedPostgres server =
          Cold.builder(data)
              .setServerConfig("shared_buffers", "256MB")
              .setServerConfig("debug_io_direct", "data")
              .setServerConfig("max_wal_size", "8GB")
              .start()) {
        Bench own =
            new Bench(
                bench.spark(),
                new Tables(server.getJdbcUrl("postgres", "postgres")),
                bench.chart());
        List<Map<String, Figures>> all = new ArrayList<>();
        for (long rows : sizes) {
          all.add(
              backfill ? backfill(own, rows) : reads(own, rows, folder.resolve("export").toFile()));
        }
        print(sizes, all);
      }
    } finally {
      FileUtils.deleteDirectory(folder.toFile());
    }
  }

  private static Map<String, Figures> reads(Bench bench, long rows, File export) throws Exception {
    String table = "rows_" + rows;
    Database database =
        EachBatch.database(bench.spark(), Map.of("url", bench.tables().url())).include(table);
    // A short job is repeated, so that its heap is sampled more than a few times.
    int times = rows == 2 * Bench.ROWS ? 5 : 1;
    Map<String, Figures> figures = new LinkedHashMap<>();
    figures.put(
        "Read", measure(rows, 1, () -> Bench.consume(bench.read("eachbatch", bench.plain(table)))));
    figures.put(
        "Export",
        measure(
            rows,
            times,
            () -> {
              FileUtils.deleteQuietly(export);
              database.export(export.getPath());
            }));
    figures.put("Refresh", measure(rows, times, () -> database.export(export.getPath())));
    figures.put(
        "Verify",
        measure(
            rows,
            times,
            () -> require(database.verify(export.getPath()).equal(), "The export differs.")));
    return figures;
  }

  private static Map<String, Figures> backfill(Bench bench, long rows) throws Exception {
    String table = "rows_" + rows;
    Backfill backfill =
        EachBatch.table(bench.spark(), bench.plain(table))
            .backfill("raise_" + rows)
            .set("user_id = user_id + 1");
    String sum = "SELECT sum(user_id) FROM " + table;
    long before = Long.parseLong(bench.tables().value(sum));
    Figures figures =
        measure(
            rows,
            1,
            () -> {
              require(
                  !backfill.maxRunTime(Duration.ofNanos(rows * 300)).run().done(),
                  "The backfill did not stop.");
              require(backfill.run().done(), "The backfill is not done.");
            });
    require(
        Long.parseLong(bench.tables().value(sum)) == before + rows,
        "The backfill did not change each row once.");
    return Map.of("Backfill, stopped and resumed", figures);
  }

  private static Figures measure(long rows, int times, Runnable job) throws InterruptedException {
    AtomicLong nanos = new AtomicLong();
    long megabytes =
        Writes.liveMegabytes(
            () -> {
              long start = System.nanoTime();
              for (int time = 0; time < times; time++) {
                job.run();
              }
              nanos.set(System.nanoTime() - start);
            });
    return new Figures((double) nanos.get() / rows / times, megabytes);
  }

  private static void print(List<Long> sizes, List<Map<String, Figures>> all) {
    System.out.printf(
        Locale.ROOT,
        "%n| From %,d rows to %,d | Nanoseconds a row | Ratio | Most live heap, MB | Ratio |%n|---|---:|---:|---:|---:|%n",
        sizes.get(1),
        sizes.get(2));
    all.get(1)
        .forEach(
            (job, small) -> {
              Figures large = requireNonNull(all.get(2).get(job));
              System.out.printf(
                  Locale.ROOT,
                  "| %s | %.0f, %.0f | %.2f | %d, %d | %.2f |%n",
                  job,
                  small.nanosEach,
                  large.nanosEach,
                  large.nanosEach / small.nanosEach,
                  small.megabytes,
                  large.megabytes,
                  (double) large.megabytes / small.megabytes);
            });
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }
}
