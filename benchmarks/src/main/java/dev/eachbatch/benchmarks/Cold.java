package dev.eachbatch.benchmarks;

import dev.eachbatch.EachBatch;
import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.commons.io.FileUtils;

/**
 * A random key, on a server of its own that has memory for a quarter of the table and bypasses the
 * system's cache.
 */
final class Cold {
  private Cold() {}

  static void run(Bench bench) throws Exception {
    Path data = Files.createTempDirectory("cold");
    try {
      String quarter;
      try (EmbeddedPostgres server = builder(data).start()) {
        quarter =
            Tables.load(server.getJdbcUrl("postgres", "postgres"), Bench.ROWS)
                .value("SELECT pg_relation_size('documents') / 4096 || 'kB'");
      }
      try (EmbeddedPostgres server =
          builder(data)
              .setServerConfig("shared_buffers", quarter)
              .setServerConfig("debug_io_direct", "data")
              .start()) {
        compare(
            new Bench(
                bench.spark(),
                Tables.load(server.getJdbcUrl("postgres", "postgres"), Bench.ROWS),
                bench.chart()));
      }
    } finally {
      FileUtils.deleteDirectory(data.toFile());
    }
  }

  static EmbeddedPostgres.Builder builder(Path data) {
    return EmbeddedPostgres.builder().setDataDirectory(data).setCleanDataDirectory(false);
  }

  private static void compare(Bench bench) throws Exception {
    System.out.printf(
        "%n| `documents`, %s pages | Seconds | Thousands of pages from disk |%n|---|---:|---:|%n",
        bench.tables().value("SELECT pg_relation_size('documents') / 8192"));
    for (String strategy : List.of("index", "pages")) {
      List<Double> seconds = new ArrayList<>();
      List<Double> pages = new ArrayList<>();
      for (int run = 0; run <= Bench.RUNS; run++) {
        double before = pagesRead(bench.tables());
        long start = System.nanoTime();
        Bench.consume(
            bench.read(
                "eachbatch", Bench.with(bench.plain("documents"), Map.of("strategy", strategy))));
        seconds.add((System.nanoTime() - start) / 1e9);
        pages.add((pagesRead(bench.tables()) - before) / 1000);
      }
      System.out.printf("| By %s | %s | %s |%n", strategy, Spread.of(seconds), Spread.of(pages));
    }
    System.out.printf(
        "%n%s%n",
        String.join(" ", EachBatch.table(bench.spark(), bench.plain("documents")).plan().advice()));
  }

  /** A backend that idles in a pool would report its counts only later. */
  private static double pagesRead(Tables tables) throws SQLException {
    tables.run(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name LIKE 'eachbatch%'");
    return Double.parseDouble(
        tables.value(
            "SELECT heap_blks_read + idx_blks_read FROM pg_statio_user_tables WHERE relname = 'documents'"));
  }
}
