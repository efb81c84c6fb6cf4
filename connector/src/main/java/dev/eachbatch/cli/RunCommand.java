package dev.eachbatch.cli;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.DryRun;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.json.JsonFields;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** A command that starts or resumes a backfill. */
abstract class RunCommand extends BackfillControl {
  @Parameters(index = "2", paramLabel = "TABLE", description = "The table, as in SQL.")
  String table = "";

  @Option(
      names = "--where",
      paramLabel = "SQL",
      order = 3,
      description = "Only the rows that meet a condition.")
  List<String> conditions = new ArrayList<>();

  @Option(
      names = "--index-where",
      paramLabel = "SQL",
      order = 4,
      description = "Likewise, for one that an index answers.")
  List<String> indexed = new ArrayList<>();

  @Option(
      names = "--max-failed-rows",
      paramLabel = "N",
      order = 6,
      description = "Set so many failing rows aside, and go on.")
  @Nullable Long mostFailed;

  @Option(
      names = "--max-batches",
      paramLabel = "N",
      order = 7,
      description = "Stop after so many batches.")
  long mostBatches = Long.MAX_VALUE;

  @Option(
      names = "--max-run-time",
      paramLabel = "DURATION",
      order = 8,
      description = "Stop after this long, such as 2h.")
  @Nullable String mostTime;

  @Option(names = "--recurring", order = 9, description = "Start over if it has finished.")
  boolean recurring;

  @Option(
      names = "--amend",
      order = 10,
      description = "First store this SQL in place of the ledger's.")
  boolean amend;

  @Option(
      names = "--retry-failures",
      order = 11,
      description = "Work only on the rows that are set aside.")
  boolean retry;

  @Option(
      names = "--dry-run",
      order = 12,
      description = "Check it, show its SQL and its size, and write nothing.")
  boolean dryRun;

  /** Returns the backfill with its work. */
  abstract Backfill define(EachBatch target);

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    if (dryRun && (amend || retry)) {
      throw new EachBatchException("--dry-run cannot go with --amend or --retry-failures.");
    }
    given.put("dbtable", table);

    Backfill backfill =
        define(EachBatch.table(spark, given)).recurring(recurring).maxBatches(mostBatches);

    backfill = mostFailed == null ? backfill : backfill.maxFailedRows(mostFailed);
    backfill = mostTime == null ? backfill : backfill.maxRunTime(mostTime);
    for (String condition : conditions) {
      backfill = backfill.where(condition);
    }
    for (String condition : indexed) {
      backfill = backfill.indexWhere(condition);
    }
    return act(amend ? backfill.amend() : backfill);
  }

  @Override
  Result act(Backfill backfill) {
    if (dryRun) {
      DryRun dry = backfill.dryRun();
      Map<String, Object> fields = JsonFields.of(dry);
      fields.put("ok", true);
      return new Result(0, dry.toString(), fields);
    }
    boolean earlier = !recurring && !retry && backfill.status().finishedAt().isPresent();
    ScheduledExecutorService watcher = Executors.newSingleThreadScheduledExecutor();
    BackfillResult result;
    try (ProgressBar bar = bar()) {
      try {
        Future<?> unused =
            watcher.scheduleWithFixedDelay(() -> show(bar, backfill), 1, 1, TimeUnit.SECONDS);
        result = retry ? backfill.retryFailures() : backfill.run();
      } finally {
        watcher.shutdownNow();
      }
    }
    return outcome(
        backfill.status(),
        earlier
            ? "It had finished earlier, so this run has changed nothing. To start it over, give --recurring."
            : String.format(Locale.ROOT, "This run has changed %,d rows.", result.rows()));
  }

  private static void show(ProgressBar bar, Backfill backfill) {
    try {
      bar.show(backfill.status());
    } catch (EachBatchException e) {
      LoggerFactory.getLogger(RunCommand.class).debug("The bar has missed a turn.", e);
    }
  }
}
