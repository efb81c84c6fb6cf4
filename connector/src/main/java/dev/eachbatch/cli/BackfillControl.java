package dev.eachbatch.cli;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException.Kind;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Parameters;

/** A command that finds a backfill by its name. */
abstract class BackfillControl extends Job {
  @Parameters(index = "1", paramLabel = "NAME", description = "The backfill's name.")
  String name = "";

  abstract Result act(Backfill backfill);

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    return act(EachBatch.database(spark, given).backfill(name));
  }

  static Result result(BackfillStatus backfill) {
    Map<String, @Nullable Object> fields = new LinkedHashMap<>(Map.of("ok", true));
    fields.putAll(fields(backfill));
    return new Result(0, backfill.toString(), fields);
  }

  /** Returns the status with an exit code that tells whether the backfill is done. */
  static Result outcome(BackfillStatus backfill, String note) {
    int code =
        switch (backfill.state()) {
          case DONE -> 0;
          case DONE_WITH_FAILURES -> DAMAGED;
          case FAILED -> 1;
          case NOT_STARTED, IN_PROGRESS, PAUSED -> exitCode(Kind.UNAVAILABLE);
        };
    Map<String, @Nullable Object> fields = new LinkedHashMap<>(Map.of("ok", code == 0));
    fields.putAll(fields(backfill));
    fields.put("note", note);
    return new Result(code, (backfill + "\n" + note).strip(), fields);
  }

  static Map<String, @Nullable Object> fields(BackfillStatus backfill) {

    Map<String, @Nullable Object> fields = new LinkedHashMap<>();
    fields.put("name", backfill.name());
    fields.put("table_name", backfill.table());
    fields.put("state", backfill.state());
    fields.put("percent", backfill.percent());
    fields.put("rows", backfill.rows());
    fields.put("batches", backfill.batches());
    fields.put("done", backfill.done());
    fields.put("waiting", backfill.waiting().orElse(null));
    fields.put("error", backfill.error().orElse(null));
    fields.put("failed_rows", backfill.failedRows());
    fields.put("running", backfill.running());
    fields.put("rows_per_second", backfill.rowsPerSecond());
    fields.put("seconds_left", backfill.timeLeft().map(Duration::toSeconds).orElse(null));
    fields.put("seconds_waiting", backfill.waitingFor().map(Duration::toSeconds).orElse(null));
    fields.put("last_progress", backfill.lastProgress().map(Instant::toString).orElse(null));
    fields.put("finished_at", backfill.finishedAt().map(Instant::toString).orElse(null));
    fields.put("tuning", backfill.tuning());
    return fields;
  }
}
