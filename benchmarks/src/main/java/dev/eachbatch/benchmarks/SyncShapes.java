package dev.eachbatch.benchmarks;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatch;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.commons.io.FileUtils;

/**
 * Syncs whose cost is not in their rows: of many small tables, of a wide one, and of a copy with a
 * long history.
 */
final class SyncShapes {
  private static final String OUT = "benchmarks/target/export";
  private static final int TABLES = 200;
  private static final int SYNCS = 200;

  private SyncShapes() {}

  static void small(Bench bench, Lakes format) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    List<String> names = Shapes.small(bench.tables(), TABLES);
    String pattern = "small_(" + String.join("|", names).replace("small_", "") + ")";
    AtomicInteger run = new AtomicInteger();
    Race race =
        new Race(
            TABLES + " tables of 100 rows",
            () -> {
              FileUtils.deleteDirectory(new File(OUT));
              bench
                  .tables()
                  .run(
                      names.stream()
                          .map(name -> "UPDATE " + name + " SET score = score + 1 WHERE id = 1")
                          .toArray(String[]::new));
            });
    race.add(
        "eachbatch export",
        () ->
            EachBatch.database(bench.spark(), Map.of("url", bench.tables().url()))
                .include(pattern)
                .export(OUT));
    race.add(
        format + ", first load",
        () -> format.sync(bench, pattern, "small_" + run.incrementAndGet()));
    race.add(format + ", a row changed in each", () -> format.sync(bench, pattern, "small_" + run));
    race.run();
  }

  /** Before each sync, 0.1% of the rows are updated, and as many are deleted and inserted. */
  static void aged(Bench bench) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    for (Lakes format : Lakes.values()) {
      bench.tables().run("DROP TABLE IF EXISTS events_aged");
      String table = bench.tables().derive("events_aged", "TABLE events LIMIT " + Bench.ROWS / 10);
      format.sync(bench, table, "aged");
      List<Double> syncs = new ArrayList<>();
      for (int run = 0; run < SYNCS; run++) {
        bench
            .tables()
            .run(
                "UPDATE %s SET score = score + 1, id = id + id %% 2 * %d WHERE abs(hashint8extended(id, %d) %% 500) = 0"
                    .formatted(table, Bench.ROWS + 1, run));
        syncs.add(Race.seconds(() -> format.sync(bench, table, "aged")));
      }
      System.out.printf(
          Locale.ROOT,
          "%nA sync into %s takes %.2f s on average in the second twenty of %d, and %.2f s in the last twenty.%n",
          format,
          mean(syncs.subList(20, 40)),
          SYNCS,
          mean(syncs.subList(SYNCS - 20, SYNCS)));
      format.sync(bench, table, "fresh");
      Race race = new Race("Read the copy in " + format);
      for (String namespace : List.of("fresh", "aged")) {
        race.add(
            namespace,
            () -> Bench.consume(bench.spark().table(format.namespace(namespace) + "." + table)));
      }
      race.run();
    }
  }

  static void wide(Bench bench) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    bench.tables().run("DROP TABLE IF EXISTS wide");
    String columns = IntStream.range(0, 1200).mapToObj(i -> "id AS c" + i).collect(joining(", "));
    String table =
        bench.tables().derive("wide", "SELECT id, " + columns + " FROM generate_series(1, 3) id");
    AtomicInteger run = new AtomicInteger();
    Race race =
        new Race(
            "1,201 columns and 3 rows",
            () -> bench.tables().run("UPDATE wide SET c0 = c0 + 1 WHERE id = 1"));
    for (Lakes format : Lakes.values()) {
      race.add(
          format + ", first load",
          () -> format.sync(bench, table, "wide_" + run.incrementAndGet()));
      race.add(format + ", a row changed", () -> format.sync(bench, table, "wide_" + run));
    }
    race.run();
  }

  private static double mean(List<Double> values) {
    return values.stream().mapToDouble(value -> value).average().orElseThrow();
  }
}
