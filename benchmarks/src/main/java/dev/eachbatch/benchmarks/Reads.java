package dev.eachbatch.benchmarks;

import java.time.Duration;
import java.util.List;
import java.util.Map;

/** Whole tables, by eachbatch, by Spark's JDBC source, and by the floor. */
final class Reads {
  private Reads() {}

  static void full(Bench bench) throws Exception {
    full(bench, "events", "id");
    full(bench, "line_items", "order_id");
    full(bench, "skewed_events", "id");
  }

  private static void full(Bench bench, String table, String column) throws Exception {
    Race race = againstFloor(bench, "Read " + table, table);
    bench
        .jdbcSetUps(table, column)
        .forEach(
            (name, options) -> race.add(name, () -> Bench.consume(bench.read("jdbc", options))));
    race.run(bench.chart(), table.equals("events"));
  }

  /** JDBC cannot split a uuid. */
  static void documents(Bench bench) throws Exception {
    Map<String, String> plain = bench.plain("documents");
    Map<String, String> fetching = Bench.with(plain, Map.of("fetchsize", "10000"));
    Race race = new Race("Read documents");
    race.add(
        "eachbatch, snapshot=true",
        () ->
            Bench.consume(bench.read("eachbatch", Bench.with(plain, Map.of("snapshot", "true")))));
    race.add("eachbatch, no options", () -> Bench.consume(bench.read("eachbatch", plain)));
    race.add("JDBC, no options", () -> Bench.consume(bench.read("jdbc", plain)));
    race.add("JDBC, fetchsize", () -> Bench.consume(bench.read("jdbc", fetching)));
    race.add(
        "JDBC, fetchsize, binary",
        () ->
            Bench.consume(
                bench.read("jdbc", Bench.with(fetching, Map.of("prepareThreshold", "-1")))));
    race.run();
  }

  static void latency(Bench bench) throws Exception {
    try (DelayingProxy proxy = new DelayingProxy(bench.tables().url(), Duration.ofMillis(10))) {
      Bench distant = new Bench(bench.spark(), new Tables(proxy.url()), bench.chart());
      for (String table : List.of("events", "line_items", "skewed_events")) {
        againstFloor(distant, "Read " + table + ", 10 ms round trip", table).run();
      }
    }
  }

  private static Race againstFloor(Bench bench, String title, String table) {
    Floor floor = new Floor(bench.spark(), bench.tables().url(), table);
    Race race = new Race(title);
    race.add("plain COPY, with no decoding", () -> floor.fetch(Bench.ROWS));
    race.add("eachbatch", () -> Bench.consume(bench.read("eachbatch", bench.plain(table))));
    return race;
  }
}
