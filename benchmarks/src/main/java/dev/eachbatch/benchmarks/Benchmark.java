package dev.eachbatch.benchmarks;

import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.SparkSession;

/** Runs the suites, prints each as a Markdown table, and draws the chart. */
public final class Benchmark {
  private interface Suite {
    void run(Bench bench) throws Exception;
  }

  private Benchmark() {}

  public static void main(String[] args) throws Exception {
    Map<String, Suite> suites = new LinkedHashMap<>();
    suites.put("read", Reads::full);
    suites.put("documents", Reads::documents);
    suites.put("queries", Queries::run);
    suites.put("cold", Cold::run);
    suites.put("cores", Cores::run);
    suites.put("parquet", Exports::large);
    suites.put("database", Exports::small);
    suites.put("command", Commands::run);
    suites.put("memory", Exports::memory);
    suites.put("sync", Syncs::shares);
    suites.put("sync-server", Syncs::server);
    suites.put("sync-small", bench -> SyncShapes.small(bench, Lakes.ICEBERG));
    suites.put("sync-small-delta", bench -> SyncShapes.small(bench, Lakes.DELTA));
    suites.put("sync-wide", SyncShapes::wide);
    suites.put("sync-aged", bench -> SyncShapes.aged(bench, Lakes.ICEBERG));
    suites.put("sync-aged-delta", bench -> SyncShapes.aged(bench, Lakes.DELTA));
    suites.put("sync-large", Syncs::large);
    suites.put("latency", Reads::latency);
    suites.put("partitions", Shapes::partitions);
    suites.put("small", Shapes::smallTables);
    suites.put("lookup", Lookups::run);
    suites.put("backfill", Writes::backfill);
    suites.put("compute", RoundWork::compute);
    suites.put("compute-heap", RoundWork::memory);
    suites.put("archive", RoundWork::archive);
    suites.put("pgbench", bench -> Gentle.run(bench, Gentle.Trial.DEFAULT));
    suites.put("pgbench-apart", bench -> Gentle.run(bench, Gentle.Trial.WAL_APART));
    suites.put("gentle", bench -> Gentle.run(bench, Gentle.Trial.THROTTLES));
    suites.put("insert", Writes::insert);
    suites.put("heap", Writes::memory);
    suites.put("scale", Scale::fork);
    suites.put("huge", bench -> Huge.run(bench, false));
    suites.put("huge-backfill", bench -> Huge.run(bench, true));
    String only = System.getProperty("only", "").strip().toLowerCase(Locale.ROOT);
    List<String> chosen =
        only.isEmpty() ? List.copyOf(suites.keySet()) : List.of(only.split("\\s*,\\s*", -1));
    if (!suites.keySet().containsAll(chosen)) {
      throw new IllegalArgumentException(
          "-Donly is \"" + only + "\": give some of " + suites.keySet());
    }
    suites.keySet().retainAll(chosen);
    String url = System.getenv().getOrDefault("BENCHMARK_URL", "");
    if (!url.isEmpty()) {
      run(url, suites.values());
      return;
    }
    try (EmbeddedPostgres postgres =
        EmbeddedPostgres.builder()
            .setServerConfig("shared_buffers", "4GB")
            .setServerConfig("max_wal_size", "8GB")
            .setServerConfig("fsync", "on")
            .setServerConfig("synchronous_commit", "on")
            .setServerConfig("shared_preload_libraries", "pg_stat_statements")
            .start()) {
      run(postgres.getJdbcUrl("postgres", "postgres"), suites.values());
    }
  }

  private static void run(String serverUrl, Collection<Suite> suites) throws Exception {
    Tables tables = Tables.load(serverUrl, Bench.ROWS);
    try (SparkSession spark = Bench.startSpark()) {
      System.out.printf(
          Locale.ROOT,
          "%,d rows, Spark %s local[2], PostgreSQL %s, %d cores. Median (least-most) of %d runs, after one to warm up.%n",
          Bench.ROWS,
          spark.version(),
          tables.value("SHOW server_version"),
          Runtime.getRuntime().availableProcessors(),
          Bench.RUNS);
      Bench bench = new Bench(spark, tables, new Chart());
      for (Suite suite : suites) {
        suite.run(bench);
      }
      Path chart = Path.of("benchmarks/target/benchmarks.svg");
      Files.writeString(chart, bench.chart().svg());
      System.out.printf("%nThe chart is %s%n", chart);
    }
  }
}
