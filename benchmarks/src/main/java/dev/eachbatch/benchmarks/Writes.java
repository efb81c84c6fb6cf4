package dev.eachbatch.benchmarks;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatch;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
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
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/**
 * Changing and inserting a fifth as many rows as events has, in a table that is made anew each
 * time.
 */
final class Writes {
  static final long ROWS = Bench.ROWS / 5;
  static final String FORGET_BACKFILLS =
      "DO $$ BEGIN DELETE FROM eachbatch_backfills; EXCEPTION WHEN undefined_table THEN END $$";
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
    race.run();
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
        bench
            .read(
                "eachbatch",
                Bench.with(
                    bench.plain("events"),
                    Map.of("numPartitions", "4", "indexWhere", "id <= " + ROWS)))
            .cache();
    Map<String, String> plain = bench.plain("written");
    Map<String, String> rewritten = Bench.with(plain, Map.of("reWriteBatchedInserts", "true"));
    Race race =
        new Race(String.format(Locale.ROOT, "Insert %,d rows", ROWS), () -> create(bench, 0));
    race.add("eachbatch", () -> save(rows, "eachbatch", "append", plain));
    race.add(
        "eachbatch, atomic",
        () -> save(rows, "eachbatch", "append", Bench.with(plain, Map.of("atomic", "true"))));
    race.add("JDBC, reWriteBatchedInserts", () -> save(rows, "jdbc", "append", rewritten));
    race.run(bench.chart(), true);

    race =
        new Race(
            String.format(Locale.ROOT, "Overwrite %,d rows, with no key", ROWS),
            () -> {
              create(bench, ROWS);
              bench.tables().run("ALTER TABLE written DROP CONSTRAINT written_pkey");
            });
    race.add("eachbatch", () -> save(rows, "eachbatch", "overwrite", plain));
    race.add("JDBC", () -> save(rows, "jdbc", "overwrite", rewritten));
    race.run();

    race =
        new Race(String.format(Locale.ROOT, "Overwrite %,d rows", ROWS), () -> create(bench, ROWS));
    race.add("eachbatch", () -> save(rows, "eachbatch", "overwrite", plain));
    race.add(
        "eachbatch, truncate",
        () -> save(rows, "eachbatch", "overwrite", Bench.with(plain, Map.of("truncate", "true"))));
    race.add("JDBC, which drops the primary key", () -> save(rows, "jdbc", "overwrite", rewritten));
    race.add(
        "JDBC, truncate",
        () -> save(rows, "jdbc", "overwrite", Bench.with(rewritten, Map.of("truncate", "true"))));
    race.run(bench.chart(), true);

    Dataset<Row> changed = rows.withColumn("score", rows.col("score").plus(1));
    race =
        new Race(
            String.format(Locale.ROOT, "Upsert %,d rows, half of them new", ROWS),
            () -> create(bench, ROWS / 2));
    race.add(
        "eachbatch",
        () ->
            save(changed, "eachbatch", "append", Bench.with(plain, Map.of("operation", "upsert"))));
    race.add(
        "eachbatch, atomic",
        () ->
            save(
                changed,
                "eachbatch",
                "append",
                Bench.with(plain, Map.of("operation", "upsert", "atomic", "true"))));
    bench.spark().conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    bench.spark().conf().set("spark.sql.catalog.pg.url", bench.tables().url());
    changed.createOrReplaceTempView("changed");
    String merge =
        "MERGE INTO pg.%s.written t USING changed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            .formatted(bench.tables().value("SELECT current_schema()"));
    race.add("eachbatch, MERGE INTO", () -> bench.spark().sql(merge));
    race.add(
        "JDBC into a staging table, and ON CONFLICT",
        () -> upsertByHand(bench, changed, rewritten));
    race.run(bench.chart(), true);
    rows.unpersist();
  }

  /**
   * The most that is alive in the heap during some work, which a collection twice a second shows.
   */
  static long liveMegabytes(Runnable work) throws InterruptedException {
    CompletableFuture<?> running = CompletableFuture.runAsync(work);
    long most = 0;
    while (!running.isDone()) {
      System.gc();
      most =
          Math.max(
              most,
              ManagementFactory.getMemoryPoolMXBeans().stream()
                  .filter(pool -> pool.getType() == MemoryType.HEAP)
                  .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                  .sum());
      Thread.sleep(500);
    }
    running.join();
    return most >> 20;
  }

  static void memory(Bench bench) throws Exception {
    System.out.printf(
        "%n| Most live heap, in MB | %,d rows | %,d rows |%n|---|---:|---:|%n", ROWS, 10 * ROWS);
    for (String mode : List.of("append", "overwrite")) {
      System.out.print("| " + mode);
      for (long count : List.of(ROWS, 10 * ROWS)) {
        bench
            .tables()
            .run("DROP TABLE IF EXISTS written", "CREATE TABLE written (id bigint, note text)");
        Dataset<Row> rows =
            bench.spark().range(0, count, 1, 4).selectExpr("id", "repeat(string(id), 8) AS note");
        System.out.print(
            " | " + liveMegabytes(() -> save(rows, "eachbatch", mode, bench.plain("written"))));
      }
      System.out.println(" |");
    }
  }

  private static void upsertByHand(Bench bench, Dataset<Row> rows, Map<String, String> options)
      throws SQLException {
    bench
        .tables()
        .run("DROP TABLE IF EXISTS staged", "CREATE UNLOGGED TABLE staged (LIKE written)");
    save(rows, "jdbc", "append", Bench.with(options, Map.of("dbtable", "staged")));
    bench
        .tables()
        .run(
            "INSERT INTO written TABLE staged ON CONFLICT (id) DO UPDATE SET "
                + Stream.of(rows.columns())
                    .skip(1)
                    .map(name -> name + " = excluded." + name)
                    .collect(joining(", ")),
            "DROP TABLE staged");
  }

  static void save(Dataset<Row> rows, String format, String mode, Map<String, String> options) {
    rows.write().format(format).options(options).mode(mode).save();
  }

  static void create(Bench bench, long rows) throws SQLException {
    bench
        .tables()
        .run(
            "DROP TABLE IF EXISTS written",
            FORGET_BACKFILLS,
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
