package dev.eachbatch.benchmarks;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatch;
import java.io.File;
import java.util.List;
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

  /**
   * Compares a copy that has had 200 syncs with a fresh one. Before each sync, 0.1% of the rows are
   * updated, and as many are deleted and inserted.
   */
  static void aged(Bench bench, Lakes format) throws Exception {
    if (!Lakes.prepare()) {
      return;
    }
    bench.tables().run("DROP TABLE IF EXISTS events_aged");
    String table = bench.tables().derive("events_aged", "TABLE events LIMIT " + Bench.ROWS / 10);
    AtomicInteger seed = new AtomicInteger();
    Race.Work change =
        () ->
            bench
                .tables()
                .run(
                    "UPDATE %s SET score = score + 1, id = id + id %% 2 * %d WHERE abs(hashint8extended(id, %d) %% 500) = 0"
                        .formatted(table, Bench.ROWS + 1, seed.getAndIncrement()));
    for (int run = 0; run <= SYNCS; run++) {
      change.run();
      format.sync(bench, table, "aged");
    }
    format.sync(bench, table, "fresh");
    Race reads = new Race("Read the copy in " + format);
    Race syncs = new Race("Sync the copy in " + format, change);
    for (String namespace : List.of("fresh", "aged")) {
      // Delta cannot read a table with deletion vectors into the noop sink.
      reads.add(
          namespace,
          () ->
              bench
                  .spark()
                  .table(format.namespace(namespace) + "." + table)
                  .queryExecution()
                  .toRdd()
                  .count());
      syncs.add(namespace, () -> format.sync(bench, table, namespace));
    }
    reads.run();
    syncs.run();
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
}
