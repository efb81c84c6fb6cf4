package dev.eachbatch.it.backfill;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Backfill;
import dev.eachbatch.EachBatch;
import dev.eachbatch.it.archive.ArchivedRows;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.KeyShape;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.lang3.function.Failable;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Kills the whole process of a computed backfill and of an archive, again and again. It runs with
 * -Dmore=true.
 */
class KillsIT extends InSchema {
  @TempDir Path directory;

  /**
   * Runs the job that its first argument names. A computed backfill writes down each round's
   * inputs.
   */
  public static final class Job {
    private Job() {}

    public static void main(String[] args) throws IOException {
      try (SparkSession spark = Sparks.builder("local[2]").getOrCreate()) {
        if (args[0].equals("archive")) {
          Backfill archive =
              archive(
                  EachBatch.table(
                      spark,
                      Map.of("url", args[1], "dbtable", "t", "batchRows", 50, "numPartitions", 2)),
                  args[2]);
          // Short runs spend as much time on their files as on their deletes.
          while (archive.maxBatches(6).run().status().finishedAt().isEmpty()) {}
          return;
        }
        AtomicInteger round = new AtomicInteger();
        EditedRows.backfill(
                EachBatch.table(spark, Map.of("url", args[1], "dbtable", "t")),
                rows -> {
                  List<String> inputs = Sparks.lines(rows.select("n", "body"));
                  Failable.run(
                      () ->
                          Files.write(
                              Path.of("%s-%03d".formatted(args[2], round.incrementAndGet())),
                              inputs));
                  return ComputeIT.sevenfold(rows);
                })
            .run();
      }
    }
  }

  @BeforeAll
  static void onlyOnRequest() {
    assumeTrue(Boolean.getBoolean("more"), "takes minutes, so it needs -Dmore=true");
  }

  private static Backfill archive(EachBatch table, String dir) {
    return table.archive("old", dir).where(ArchivedRows.WHERE);
  }

  private Process start(String job, String path) throws IOException {
    return Forked.start(directory, Job.class, "1g", Map.of(), job, db.url(), path);
  }

  @Test
  void aComputedBackfillRepeatsOneRoundAtMostForEachKill() throws Exception {
    int rows = 1_000_000;
    KeyShape.PLAIN.create(db, rows);
    Backfill backfill = EditedRows.backfill(db.table(), ComputeIT::sevenfold);
    Random random = new Random(28);
    try (Background unused = EditedRows.edits(db, rows, false)) {
      for (int run = 0; run < 10; run++) {
        long target = backfill.status().rows() + 1 + random.nextInt(rows / 15);
        Process job = start("compute", directory + "/round-" + run);
        Schema.await("it has got further", () -> backfill.status().rows() >= target);
        Thread.sleep(random.nextInt(200));
        job.destroyForcibly().waitFor();
        assertThat(backfill.status().finishedAt()).isEmpty();
      }
      Forked.finish(start("compute", directory + "/round-last"), directory);
    }
    EditedRows.assertRight(db, backfill);

    List<String> rounds =
        Exports.files(directory).stream().filter(name -> name.startsWith("round-")).toList();
    Map<String, Integer> computedIn = new HashMap<>();
    Set<String> repeated = new TreeSet<>();
    for (int round = 0; round < rounds.size(); round++) {
      for (String input : Files.readAllLines(directory.resolve(rounds.get(round)))) {
        Optional.ofNullable(computedIn.put(input, round)).map(rounds::get).ifPresent(repeated::add);
      }
    }
    assertThat(computedIn.size()).isGreaterThan(rows - 10_000);
    assertThat(repeated.stream().map(name -> StringUtils.substringBeforeLast(name, "-")))
        .isNotEmpty()
        .doesNotHaveDuplicates()
        .doesNotContain("round-last");
  }

  @Test
  void anArchiveLosesAndRepeatsNoRow() throws Exception {
    int rows = 100_000;
    KeyShape.PLAIN.create(db, rows);
    ArchivedRows application = new ArchivedRows(db, rows);
    String dir = directory.resolve("archive").toString();
    Backfill archive = archive(db.table(), dir);
    Random random = new Random(28);
    try (Background unused = application.edits(false)) {
      for (int kill = 0; kill < Integer.getInteger("kills", 20); kill++) {
        long before = archive.status().batches();
        Process job = start("archive", dir);
        Schema.await("it has got further", () -> archive.status().batches() > before);
        Thread.sleep(random.nextInt(600));
        job.destroyForcibly().waitFor();
        assertThat(archive.status().finishedAt()).isEmpty();
      }
      archive.run();
    }
    application.assertEachOnce(dir);
  }
}
