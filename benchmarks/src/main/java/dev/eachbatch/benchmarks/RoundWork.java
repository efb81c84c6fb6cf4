package dev.eachbatch.benchmarks;

import dev.eachbatch.Backfill;
import dev.eachbatch.EachBatch;
import java.io.File;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.commons.io.FileUtils;
import org.apache.commons.io.filefilter.PrefixFileFilter;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Computed backfills and archives, against the simpler jobs that give none of their promises. */
final class RoundWork {
  private static final File ARCHIVE = new File("benchmarks/target/archive");

  private static final long ROWS = Bench.ROWS * 3 / 5;

  private RoundWork() {}

  static void compute(Bench bench) throws Exception {
    Race race =
        new Race(
            String.format(Locale.ROOT, "Compute %,d rows", ROWS), () -> Writes.create(bench, ROWS));
    race.add("eachbatch computed backfill", () -> computed(bench).run());
    race.add(
        "a read into operation=update",
        () ->
            Writes.save(
                cheap(bench.read("eachbatch", bench.plain("written"))).select("id", "score"),
                "eachbatch",
                "append",
                Bench.with(bench.plain("written"), Map.of("operation", "update"))));
    race.run();
  }

  static void archive(Bench bench) throws Exception {
    Race race =
        new Race(
            String.format(Locale.ROOT, "Remove %,d rows", ROWS),
            () -> {
              Writes.create(bench, ROWS);
              FileUtils.deleteDirectory(ARCHIVE);
            });
    Race.Work delete = () -> table(bench).backfill("purge").delete().where("id > 0").run();
    race.add("a deleting backfill", delete);
    race.add(
        "an export, and then that backfill",
        () -> {
          EachBatch.database(bench.spark(), Map.of("url", bench.tables().url()))
              .include("written")
              .export(ARCHIVE.getPath());
          delete.run();
        });
    race.add(
        "eachbatch archive",
        () -> table(bench).archive("move", ARCHIVE.getPath()).where("id > 0").run());
    race.run();
    System.out.printf(
        "%nThe archive's files, in MB: %s%n",
        FileUtils.listFiles(ARCHIVE, new PrefixFileFilter("part-"), null).stream()
            .map(file -> file.length() >> 20)
            .toList());
    FileUtils.deleteDirectory(ARCHIVE);
  }

  static void memory(Bench bench) throws Exception {
    System.out.println();
    for (long rows : List.of(Writes.ROWS, 10 * Writes.ROWS)) {
      Writes.create(bench, 0);
      bench
          .tables()
          .run(
              "DROP TABLE written",
              "CREATE TABLE written AS SELECT id, id AS user_id, 0.0::float8 AS score FROM generate_series(1, %d::int8) id"
                  .formatted(rows),
              "ALTER TABLE written ADD PRIMARY KEY (id)",
              "VACUUM ANALYZE written");
      System.out.printf(
          "A computed backfill of %,d rows has a live heap of %d MB at most.%n",
          rows, Writes.liveMegabytes(() -> computed(bench).run()));
    }
  }

  private static Backfill computed(Bench bench) {
    return table(bench).backfill("score").select("user_id").into("score").compute(RoundWork::cheap);
  }

  private static Dataset<Row> cheap(Dataset<Row> rows) {
    return rows.withColumn("score", rows.col("user_id").divide(7));
  }

  private static EachBatch table(Bench bench) {
    return EachBatch.table(bench.spark(), bench.plain("written"));
  }
}
