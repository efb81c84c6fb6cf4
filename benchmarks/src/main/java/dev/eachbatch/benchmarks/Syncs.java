package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** A sync after some changes, against loading the table again into the same format. */
final class Syncs {
  private static final String RELOAD = "Reload";
  private static final Change SPARSE = new Change(1, 1);

  /** The thousandths of the rows that are updated and deleted before a sync. */
  private record Change(int updated, int deleted) {
    @Override
    public String toString() {
      return updated / 10.0
          + "% updated"
          + (deleted == 0 ? "" : ", " + deleted / 10.0 + "% deleted");
    }
  }

  private final Bench bench;

  /** The seconds of each run, by case and by format. */
  private final Map<String, Map<Lakes, List<Double>>> times = new LinkedHashMap<>();

  private int changes;

  private Syncs(Bench bench) {
    this.bench = bench;
  }

  /** The last change is reloaded, and the one before it is about the most that is merged. */
  static void shares(Bench bench) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    Syncs syncs = new Syncs(bench);
    for (int run = 0; run <= Bench.RUNS; run++) {
      String table =
          syncs.fresh(run == 0 ? "TABLE events LIMIT " + Bench.ROWS / 5 : "TABLE events");
      String namespace = "shares_" + run;
      syncs.begin(table, namespace);
      for (Change change :
          List.of(
              new Change(0, 0), new Change(1, 0), SPARSE, new Change(45, 0), new Change(200, 0))) {
        syncs.apply(table, change);
        syncs.time(change.toString(), format -> format.sync(bench, table, namespace));
      }
      bench.tables().run("ALTER TABLE %1$s DROP CONSTRAINT %1$s_pkey".formatted(table));
      syncs.apply(table, SPARSE);
      syncs.time(SPARSE + ", no key", format -> format.sync(bench, table, namespace));
    }
    syncs.print();
  }

  /** Ten times the rows. The run that warms up has few. */
  static void large(Bench bench) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    Syncs syncs = new Syncs(bench);
    for (int run = 0; run <= Bench.RUNS; run++) {
      String table =
          syncs.fresh(run == 0 ? "TABLE events LIMIT " + Bench.ROWS / 5 : Tables.timesTen());
      String namespace = "large_" + run;
      syncs.begin(table, namespace);
      syncs.apply(table, SPARSE);
      syncs.time(SPARSE.toString(), format -> format.sync(bench, table, namespace));
    }
    syncs.print();
  }

  /** What the server does, which is the same for either format. */
  static void server(Bench bench) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    bench.tables().run("CREATE EXTENSION IF NOT EXISTS pg_stat_statements");
    Syncs syncs = new Syncs(bench);
    String table = syncs.fresh("TABLE events");
    System.out.printf(
        "%n| A sync, over a full read | Bytes from the server, %% | Server's time, %% |%n|---|---:|---:|%n");
    syncs.meter(table, new Change(1, 0));
    syncs.meter(table, SPARSE);
  }

  private void meter(String table, Change change) throws Exception {
    List<List<Double>> runs = Stream.<List<Double>>generate(ArrayList::new).limit(3).toList();
    try (DelayingProxy proxy = new DelayingProxy(bench.tables().url(), Duration.ZERO)) {
      Database database =
          EachBatch.database(bench.spark(), Map.of("url", proxy.url())).include(table);
      database.sync("lake.metered");
      proxy.takeBytes();
      Bench.consume(bench.read("eachbatch", Map.of("url", proxy.url(), "dbtable", table)));
      double all = (double) proxy.takeBytes();
      for (int run = 0; run <= Bench.RUNS; run++) {
        apply(table, change);
        runs.get(0).add(100 * serverTime(() -> database.sync("lake.metered")));
        runs.get(1)
            .add(serverTime(() -> Bench.consume(bench.read("eachbatch", bench.plain(table)))));
        runs.get(2).add(100 * proxy.takeBytes() / all);
      }
    }
    System.out.printf(
        "| %s | %s | %s |%n",
        change, Spread.of(runs.get(2)), Spread.ratio(runs.get(0), runs.get(1)));
  }

  private String fresh(String query) throws SQLException {
    bench.tables().run("DROP TABLE IF EXISTS events_synced");
    return bench.tables().derive("events_synced", query);
  }

  private void begin(String table, String namespace) throws Exception {
    time("First load", format -> format.sync(bench, table, namespace));
    time(RELOAD, format -> format.reload(bench, table, namespace));
  }

  private void time(String name, Consumer<Lakes> work) throws Exception {
    for (Lakes format : Lakes.values()) {
      times
          .computeIfAbsent(name, unused -> new LinkedHashMap<>())
          .computeIfAbsent(format, unused -> new ArrayList<>())
          .add(Race.seconds(() -> work.accept(format)));
    }
  }

  private void print() {
    System.out.printf(
        "%n| Sync | Iceberg, seconds | Speed over a reload | Delta, seconds | Speed over a reload |%n|---|---:|---:|---:|---:|%n");
    times.forEach(
        (name, formats) -> {
          System.out.printf("| %s |", name);
          formats.forEach(
              (format, runs) ->
                  System.out.printf(
                      " %s | %s |",
                      Spread.of(runs),
                      Spread.ratio(
                          requireNonNull(requireNonNull(times.get(RELOAD)).get(format)), runs)));
          System.out.println();
        });
  }

  private void apply(String table, Change change) throws SQLException {
    String lot = "abs(hashint8extended(id, %d) %% 1000)".formatted(changes++);
    bench
        .tables()
        .run(
            "UPDATE %s SET score = score + 1 WHERE %s < %d".formatted(table, lot, change.updated),
            "DELETE FROM %s WHERE %s >= 1000 - %d".formatted(table, lot, change.deleted),
            "VACUUM " + table,
            "CHECKPOINT");
  }

  private double serverTime(Race.Work work) throws Exception {
    bench.tables().value("SELECT pg_stat_statements_reset()");
    work.run();
    return Double.parseDouble(
        bench.tables().value("SELECT sum(total_exec_time) FROM pg_stat_statements"));
  }
}
