package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatch;
import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import org.apache.commons.io.FileUtils;
import org.apache.spark.sql.SparkSession;

/**
 * What a change of every account costs pgbench's clients, on a primary and a standby of its own.
 */
final class Gentle {
  private static final long ROWS = Bench.ROWS / 5;
  private static final String CHANGE = "flag = flag + 1";

  enum Trial {
    /** A backfill's default, beside longer transactions. */
    DEFAULT,
    /** The same with the tables in the standby's directory, so that WAL has the disk to itself. */
    WAL_APART,
    /** The throttles, which takes long. */
    THROTTLES
  }

  /** Of one run. */
  private record Figures(double seconds, double p99, double worst, double lag, double wal) {}

  private final Path folder;
  private final int port;
  private final Tables primary;
  private final Tables standby;

  private Gentle(Path folder, EmbeddedPostgres server, EmbeddedPostgres replica) {
    this.standby = new Tables(replica.getJdbcUrl("postgres", "postgres"));
    this.folder = folder;
    this.port = server.getPort();
    this.primary = new Tables(server.getJdbcUrl("postgres", "postgres"));
  }

  static void run(Bench bench, Trial trial) throws Exception {
    Path folder = Files.createTempDirectory("gentle");
    // On the primary's disk, the standby's flushes hold up the application's commits.
    Path copy = Files.createTempDirectory(Path.of(System.getProperty("standby")), "standby");
    Path tables = Files.createTempDirectory(copy.getParent(), "tables");
    start(folder.resolve("primary")).close();
    FileUtils.copyDirectory(folder.resolve("primary").toFile(), copy.toFile());
    if (trial == Trial.WAL_APART) {
      Path base = folder.resolve("primary/base");
      FileUtils.copyDirectory(base.toFile(), tables.toFile());
      FileUtils.deleteDirectory(base.toFile());
      Files.createSymbolicLink(base, tables);
    }
    try (EmbeddedPostgres server = start(folder.resolve("primary"))) {
      Files.createFile(copy.resolve("standby.signal"));
      Files.writeString(
          copy.resolve("postgresql.auto.conf"),
          "primary_conninfo = 'host=localhost user=postgres port=" + server.getPort() + "'\n");
      try (EmbeddedPostgres replica = start(copy)) {
        new Gentle(folder, server, replica).compare(bench.spark(), trial == Trial.THROTTLES);
      }
    } finally {
      FileUtils.deleteDirectory(folder.toFile());
      FileUtils.deleteDirectory(copy.toFile());
      FileUtils.deleteDirectory(tables.toFile());
    }
  }

  private static EmbeddedPostgres start(Path data) throws IOException {
    return EmbeddedPostgres.builder()
        .setDataDirectory(data)
        .setCleanDataDirectory(false)
        .setServerConfig("shared_buffers", "1GB")
        .setServerConfig("max_wal_size", "8GB")
        .setServerConfig("wal_keep_size", "512MB")
        .setServerConfig("min_wal_size", "4GB")
        .setServerConfig("fsync", "on")
        .setServerConfig("synchronous_commit", "on")
        .start();
  }

  private void compare(SparkSession spark, boolean throttles) throws Exception {
    Function<Map<String, String>, Race.Work> backfill =
        options ->
            () ->
                EachBatch.table(
                        spark,
                        Bench.with(
                            Map.of("url", primary.url(), "dbtable", "pgbench_accounts"), options))
                    .backfill("raise")
                    .set(CHANGE)
                    .recurring(true)
                    .run();
    Map<String, Race.Work> ways = new LinkedHashMap<>();
    ways.put("Nothing", () -> Thread.sleep(10_000));
    if (throttles) {
      ways.put("`gentle`", backfill.apply(Map.of("gentle", "true")));
      ways.put("`maxWalRate=16MB`", backfill.apply(Map.of("maxWalRate", "16MB")));
    } else {
      ways.put("Two busy threads, and no change", Gentle::keepCoresBusy);
      ways.put("One UPDATE", () -> primary.run("UPDATE pgbench_accounts SET " + CHANGE));
      ways.put("A backfill", backfill.apply(Map.of()));
      ways.put("`numPartitions=1`", backfill.apply(Map.of("numPartitions", "1")));
      ways.put("`batchTime=500ms`", backfill.apply(Map.of("batchTime", "500ms")));
    }
    // As on a server that has run for a while, WAL goes into segments that are used again.
    for (int segments = 0; segments < 128; segments++) {
      primary.run("SELECT pg_logical_emit_message(true, 'gentle', '')", "SELECT pg_switch_wal()");
    }
    Map<String, List<Figures>> all = new LinkedHashMap<>();
    for (int run = 0; run <= Bench.RUNS; run++) {
      for (Map.Entry<String, Race.Work> way : ways.entrySet()) {
        all.computeIfAbsent(way.getKey(), name -> new ArrayList<>()).add(measure(way.getValue()));
      }
    }
    List<Double> calm = requireNonNull(all.get("Nothing")).stream().map(Figures::p99).toList();
    System.out.printf(
        Locale.ROOT,
        "%n| %,d rows, under pgbench | Seconds | p99, ms | Its ratio | Worst, ms | Standby's lag, s | WAL, MB/s |%n|---|---:|---:|---:|---:|---:|---:|%n",
        ROWS);
    all.forEach(
        (name, runs) -> {
          Function<ToDoubleFunction<Figures>, List<Double>> each =
              figure -> runs.stream().map(figure::applyAsDouble).toList();
          System.out.printf(
              "| %s | %s | %s | %s | %s | %s | %s |%n",
              name,
              Spread.of(each.apply(Figures::seconds)),
              Spread.of(each.apply(Figures::p99)),
              Spread.ratio(each.apply(Figures::p99), calm),
              Spread.of(each.apply(Figures::worst)),
              Spread.of(each.apply(Figures::lag)),
              Spread.of(each.apply(Figures::wal)));
        });
  }

  /** Shows how much of the clients' delay any work on the same cores would cause. */
  private static void keepCoresBusy() {
    long end = System.nanoTime() + Duration.ofSeconds(8).toNanos();
    Runnable spin =
        () -> {
          while (System.nanoTime() < end) {
            Thread.onSpinWait();
          }
        };
    CompletableFuture<Void> other = CompletableFuture.runAsync(spin);
    spin.run();
    other.join();
  }

  /** Four clients make 100 transactions a second. One's latency counts from when it was due. */
  private Figures measure(Race.Work work) throws Exception {
    primary.run(Writes.FORGET_BACKFILLS);
    if (pgbench("-i", "-q", "-I", "dtGvp", "-s", "" + Math.max(1, ROWS / 100_000)).waitFor() != 0) {
      throw new IllegalStateException(Files.readString(folder.resolve("output")));
    }
    primary.run("ALTER TABLE pgbench_accounts ADD flag int NOT NULL DEFAULT 0", "CHECKPOINT");
    while (lag() > 0) {
      Thread.sleep(100);
    }
    standby.run("CHECKPOINT");
    Process clients = pgbench("-n", "-N", "-c", "4", "-R", "100", "-T", "3600", "-l");
    try {
      Thread.sleep(3000);
      double wal = wal();
      double lag = 0;
      long start = System.currentTimeMillis();
      FutureTask<Long> ended =
          new FutureTask<>(
              () -> {
                work.run();
                return System.currentTimeMillis();
              });
      new Thread(ended).start();
      for (; !ended.isDone(); Thread.sleep(250)) {
        lag = Math.max(lag, lag());
      }
      double seconds = (ended.get() - start) / 1e3;
      wal = (wal() - wal) / seconds;
      // The clients catch up, and their log is written in blocks.
      Thread.sleep(4000);
      double[] latencies =
          latencies(folder.resolve("pgbench_log." + clients.pid()), start, ended.get());
      return new Figures(
          seconds,
          latencies[(int) (latencies.length * 0.99)],
          latencies[latencies.length - 1],
          lag,
          wal);
    } finally {
      clients.destroyForcibly().waitFor();
    }
  }

  /** In milliseconds and in order, of the transactions that were due between those times. */
  private static double[] latencies(Path log, long start, long end) throws IOException {
    return Files.readAllLines(log).stream()
        .map(line -> line.split(" ", -1))
        .filter(fields -> fields.length == 7)
        .filter(
            fields -> {
              long due =
                  Long.parseLong(fields[4]) * 1000
                      + (Long.parseLong(fields[5]) - Long.parseLong(fields[2])) / 1000;
              return due >= start && due <= end;
            })
        .mapToDouble(fields -> Long.parseLong(fields[2]) / 1e3)
        .sorted()
        .toArray();
  }

  private Process pgbench(String... arguments) throws IOException {
    List<String> command =
        new ArrayList<>(
            List.of(
                System.getProperty("pgbench", "pgbench"),
                "-h",
                "localhost",
                "-p",
                "" + port,
                "-U",
                "postgres"));
    command.addAll(List.of(arguments));
    command.add("postgres");
    return new ProcessBuilder(command)
        .directory(folder.toFile())
        .redirectErrorStream(true)
        .redirectOutput(folder.resolve("output").toFile())
        .start();
  }

  private double lag() throws SQLException {
    return Double.parseDouble(
        primary.value(
            "SELECT CASE WHEN replay_lsn < pg_current_wal_flush_lsn() THEN coalesce(extract(epoch FROM replay_lag), 0) ELSE 0 END FROM pg_stat_replication"));
  }

  private double wal() throws SQLException {
    return Double.parseDouble(
        primary.value("SELECT (pg_current_wal_insert_lsn() - '0/0') / 1048576"));
  }
}
