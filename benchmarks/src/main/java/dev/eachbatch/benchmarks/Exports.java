package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.cli.Main;
import java.io.File;
import java.io.IOException;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import org.apache.commons.io.FileUtils;
import org.jspecify.annotations.Nullable;

/** The export of a database, against the other ways to Parquet. */
final class Exports {
  private static final String OUT = "benchmarks/target/export";
  private static final String KEPT = "benchmarks/target/export-kept";
  static final int SMALL_TABLES = 500;

  private Exports() {}

  static void large(Bench bench) throws Exception {
    String python = System.getProperty("python", "");
    try (Adbc adbc = python.isEmpty() ? null : new Adbc(python, bench.tables().url())) {
      large(bench, "events", "id", adbc);
      large(bench, "line_items", "order_id", adbc);
    }
  }

  private static void large(Bench bench, String table, String column, @Nullable Adbc adbc)
      throws Exception {
    Database database = database(bench).include(table);
    Map<String, String> jdbc =
        requireNonNull(bench.jdbcSetUps(table, column).get("JDBC, 8 partitions, binary"));
    clear(KEPT);
    database.export(KEPT);
    Race race = new Race("Export " + table, () -> clear(OUT));
    race.add("eachbatch export", () -> database.export(OUT));
    race.add("eachbatch refresh, nothing changed", () -> database.export(KEPT));
    race.add(
        "eachbatch into df.write.parquet",
        () -> bench.read("eachbatch", bench.plain(table)).write().parquet(OUT));
    race.add("JDBC, 8 partitions, binary", () -> bench.read("jdbc", jdbc).write().parquet(OUT));
    if (adbc != null) {
      race.add("ADBC and pyarrow", () -> adbc.export(table, column, OUT));
    }
    race.run(bench.chart(), table.equals("events"));
  }

  static void small(Bench bench) throws Exception {
    List<String> names = Shapes.small(bench.tables(), SMALL_TABLES);
    Database database = database(bench).include("small_*");
    Race race = new Race("Export " + SMALL_TABLES + " tables of 100 rows", () -> clear(OUT));
    clear(KEPT);
    database.export(KEPT);
    race.add("eachbatch export", () -> database.export(OUT));
    race.add("eachbatch refresh, nothing changed", () -> database.export(KEPT));
    race.add(
        "JDBC, in a loop",
        () ->
            names.forEach(
                name -> bench.read("jdbc", bench.plain(name)).write().parquet(OUT + "/" + name)));
    race.run();
    clear(OUT);
    long before = sessions(bench);
    database.export(OUT);
    System.out.printf("%nThe export opens %d connections.%n", sessions(bench) - before - 1);
  }

  /** The command, in a JVM of its own. */
  static void memory(Bench bench) throws Exception {
    String larger = bench.tables().derive("events_times_ten", Tables.timesTen());
    Race race = new Race("The command, in a heap of 1 GB", () -> clear(OUT));
    for (String table : List.of("events", larger)) {
      race.add(
          table,
          () ->
              Commands.execute(
                  List.of(
                      ProcessHandle.current().info().command().orElseThrow(),
                      "@.mvn/spark.args",
                      "-Xmx1g",
                      "-XX:+ExitOnOutOfMemoryError",
                      "-cp",
                      System.getProperty("java.class.path"),
                      Main.class.getName(),
                      "export",
                      bench.tables().url(),
                      OUT,
                      "-t",
                      table)));
    }
    race.run();
  }

  private static Database database(Bench bench) {
    return EachBatch.database(bench.spark(), Map.of("url", bench.tables().url()));
  }

  /** Once the pool has let go, and the server has counted. Asking is a session too. */
  private static long sessions(Bench bench) throws SQLException, InterruptedException {
    Thread.sleep(3000);
    return Long.parseLong(
        bench
            .tables()
            .value("SELECT sessions FROM pg_stat_database WHERE datname = current_database()"));
  }

  private static void clear(String folder) throws IOException {
    FileUtils.deleteDirectory(new File(folder));
  }
}
