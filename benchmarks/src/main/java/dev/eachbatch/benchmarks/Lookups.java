package dev.eachbatch.benchmarks;

import dev.eachbatch.EachBatch;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Adding two columns of events to rows that hold its keys, spread evenly and in no order. */
final class Lookups {
  private static final long ROWS = 20_000;

  private Lookups() {}

  static void run(Bench bench) throws Exception {
    Dataset<Row> rows = keys(bench, ROWS);
    Race race = new Race("Enrich 20,000 rows from events");
    race.add("eachbatch lookup", () -> lookup(bench, rows));
    race.add("a query for each row", () -> rowByRow(bench.tables().url(), rows));
    race.add(
        "eachbatch read and join",
        () -> join(rows, bench.read("eachbatch", bench.plain("events"))));
    bench
        .jdbcSetUps("events", "id")
        .forEach(
            (name, options) ->
                race.add(name + ", join", () -> join(rows, bench.read("jdbc", options))));
    race.run();
    statements(bench, rows);

    Race shares = new Race("Enrich a share of events");
    for (int percent : List.of(2, 5, 10, 20)) {
      Dataset<Row> share = keys(bench, Bench.ROWS * percent / 100);
      shares.add(percent + "%, lookup", () -> lookup(bench, share));
      shares.add(
          percent + "%, read and join",
          () -> join(share, bench.read("eachbatch", bench.plain("events"))));
    }
    shares.run();
  }

  private static void statements(Bench bench, Dataset<Row> rows) throws SQLException {
    Tables tables = bench.tables();
    if (tables.value("SHOW shared_preload_libraries").contains("pg_stat_statements")) {
      tables.run("CREATE EXTENSION IF NOT EXISTS pg_stat_statements");
      String calls =
          "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query ~ '\\.events AS '";
      long before = Long.parseLong(tables.value(calls));
      lookup(bench, rows);
      System.out.printf(
          "%nThe lookup runs %d statements on events.%n",
          Long.parseLong(tables.value(calls)) - before);
    }
  }

  private static Dataset<Row> keys(Bench bench, long count) {
    return bench
        .spark()
        .range(0, count, 1, 2)
        .selectExpr("1 + id * 2654435761L %% %d AS event_id".formatted(Bench.ROWS));
  }

  private static void lookup(Bench bench, Dataset<Row> rows) {
    Bench.consume(
        EachBatch.table(bench.spark(), bench.plain("events"))
            .lookup(rows)
            .on("event_id", "id")
            .select("action", "note")
            .inner());
  }

  private static void join(Dataset<Row> rows, Dataset<Row> events) {
    Bench.consume(
        rows.join(events, rows.col("event_id").equalTo(events.col("id")))
            .select("event_id", "action", "note"));
  }

  /**
   * At its best: one connection and one prepared statement for each task, and nothing handed back
   * to Spark.
   */
  private static void rowByRow(String url, Dataset<Row> rows) {
    rows.foreachPartition(
        (org.apache.spark.api.java.function.ForeachPartitionFunction<Row>)
            partition -> {
              try (Connection connection = DriverManager.getConnection(url);
                  PreparedStatement query =
                      connection.prepareStatement("SELECT action, note FROM events WHERE id = ?")) {
                while (partition.hasNext()) {
                  query.setLong(1, partition.next().getLong(0));
                  query.executeQuery().close();
                }
              }
            });
  }
}
