package dev.eachbatch.benchmarks;

import dev.eachbatch.EachBatch;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Changing and inserting a fifth as many rows as events has, in a table that is made anew each
 * time.
 */
final class Writes {
  private static final long ROWS = Bench.ROWS / 5;
  private static final String CHANGE = "score = score + 1";

  private Writes() {}

  static void backfill(Bench bench) throws Exception {
    Map<String, Race.Work> ways = new LinkedHashMap<>();
    ways.put("one UPDATE", () -> bench.tables().run("UPDATE written SET " + CHANGE));
    ways.put(
        "eachbatch backfill",
        () ->
            EachBatch.table(bench.spark(), bench.plain("written"))
                .backfill("raise")
                .set(CHANGE)
                .run());
    Race race =
        new Race(String.format(Locale.ROOT, "Change %,d rows", ROWS), () -> create(bench, ROWS));
    ways.forEach(race::add);
    race.run(bench.chart());
    System.out.println();
    for (Map.Entry<String, Race.Work> way : ways.entrySet()) {
      List<Double> worst = new ArrayList<>();
      for (int run = 0; run <= Bench.RUNS; run++) {
        create(bench, ROWS);
        worst.add(worstLatency(bench.tables().url(), way.getValue()));
      }
      System.out.printf(
          "During %s, the slowest single-row update takes %s s.%n", way.getKey(), Spread.of(worst));
    }
  }

  static void insert(Bench bench) throws Exception {
    Dataset<Row> rows =
        bench.read("eachbatch", bench.plain("events")).where("id <= " + ROWS).coalesce(4).cache();
    Map<String, String> plain = bench.plain("written");
    Race race =
        new Race(String.format(Locale.ROOT, "Insert %,d rows", ROWS), () -> create(bench, 0));
    race.add("eachbatch", () -> append(rows, "eachbatch", plain));
    race.add("JDBC, no options", () -> append(rows, "jdbc", plain));
    race.add(
        "JDBC, reWriteBatchedInserts",
        () -> append(rows, "jdbc", Bench.with(plain, Map.of("reWriteBatchedInserts", "true"))));
    race.run(bench.chart());
    rows.unpersist();
  }

  private static void append(Dataset<Row> rows, String format, Map<String, String> options) {
    rows.write().format(format).options(options).mode("append").save();
  }

  private static void create(Bench bench, long rows) throws SQLException {
    bench
        .tables()
        .run(
            "DROP TABLE IF EXISTS written, eachbatch_backfills_partitions, eachbatch_backfills",
            "CREATE TABLE written WITH (autovacuum_enabled = off) AS SELECT * FROM events WHERE id <= "
                + rows
                + " ORDER BY id",
            "ALTER TABLE written ADD PRIMARY KEY (id)",
            "VACUUM ANALYZE written",
            "CHECKPOINT");
  }

  /** In seconds, of an application that updates a random row every 5 ms meanwhile. */
  private static double worstLatency(String url, Race.Work work) throws Exception {
    AtomicBoolean done = new AtomicBoolean();
    FutureTask<Long> application =
        new FutureTask<>(
            () -> {
              long worst = 0;
              Random random = new Random(1);
              try (Connection connection = DriverManager.getConnection(url);
                  PreparedStatement update =
                      connection.prepareStatement("UPDATE written SET user_id = 0 WHERE id = ?")) {
                while (!done.get()) {
                  update.setLong(1, 1 + random.nextLong(ROWS));
                  long start = System.nanoTime();
                  update.executeUpdate();
                  worst = Math.max(worst, System.nanoTime() - start);
                  Thread.sleep(5);
                }
              }
              return worst;
            });
    new Thread(application).start();
    try {
      work.run();
    } finally {
      done.set(true);
    }
    return application.get() / 1e9;
  }
}
