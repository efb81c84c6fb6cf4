package dev.eachbatch.cli;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.json.JsonFields;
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
    fields.putAll(JsonFields.of(backfill));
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
    fields.putAll(JsonFields.of(backfill));
    fields.put("note", note);
    return new Result(code, (backfill + "\n" + note).strip(), fields);
  }
}
