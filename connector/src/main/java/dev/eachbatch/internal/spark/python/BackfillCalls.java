package dev.eachbatch.internal.spark.python;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.DryRun;
import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.json.JsonFields;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;

/** Answers the calls of Python's Backfill. */
final class BackfillCalls {
  private BackfillCalls() {}

  static Object run(Request call) {
    Backfill backfill = backfill(call);
    if (!call.at("backfill").flag("compute")) {
      return run(call, backfill);
    }
    // Only a run calls the function.
    return call.text("call").matches("backfill\\.(run|retry_failures)")
        ? PythonFunction.start(call, function -> run(call, backfill.compute(function)))
        : run(call, backfill.compute(rows -> rows));
  }

  private static Object run(Request call, Backfill given) {
    Backfill backfill = given;
    return switch (call.text("call")) {
      case "backfill" -> Calls.done(backfill);
      case "backfill.run" -> {
        Optional<Instant> earlier =
            call.at("backfill").flag("recurring")
                ? Optional.empty()
                : backfill.status().finishedAt();
        backfill = call.number("max_batches").map(backfill::maxBatches).orElse(backfill);
        yield result(
            call.duration("max_run_time").map(backfill::maxRunTime).orElse(backfill).run(),
            backfill,
            earlier);
      }
      case "backfill.retry_failures" ->
          result(backfill.retryFailures(), backfill, Optional.empty());
      case "backfill.amend" -> Calls.done(backfill.amend());
      case "backfill.restart" -> Calls.done(backfill.restart());
      case "backfill.dry_run" -> {
        DryRun dry = backfill.dryRun();
        yield Calls.printed(JsonFields.of(dry), dry);
      }
      case "backfill.status" -> status(backfill.status());
      case "backfill.pause" -> status(backfill.pause());
      case "backfill.resume" -> status(backfill.resume());
      case "backfill.tune" -> status(backfill.tune(call.pairs("tuning")));
      case "backfill.failures" -> backfill.failures().stream().map(JsonFields::of).toList();
      default ->
          throw Errors.configuration(
              "The jar of eachbatch has no call %s. Give Spark the jar at eachbatch.jar().",
              call.text("call"));
    };
  }

  static Object status(BackfillStatus status) {
    return Calls.printed(JsonFields.of(status), status);
  }

  private static Backfill backfill(Request call) {
    Request own = call.at("backfill");
    if (!call.has("table")) {
      return Calls.database(call).backfill(own.text("name"));
    }
    EachBatch table = Calls.table(call);
    Backfill backfill =
        (own.has("to")
                ? table.archive(own.text("name"), own.text("to"))
                : table.backfill(own.text("name")))
            .lockRows(own.flag("lock_rows"))
            .recurring(own.flag("recurring"));
    backfill = own.find("set").map(backfill::set).orElse(backfill);
    backfill = own.find("statement").map(backfill::statement).orElse(backfill);
    backfill = own.find("where").map(backfill::where).orElse(backfill);
    backfill = own.find("index_where").map(backfill::indexWhere).orElse(backfill);
    backfill = own.number("max_failed_rows").map(backfill::maxFailedRows).orElse(backfill);
    backfill = own.has("select") ? backfill.select(own.texts("select")) : backfill;
    backfill = own.has("into") ? backfill.into(own.texts("into")) : backfill;
    return own.flag("delete") ? backfill.delete() : backfill;
  }

  /**
   * The status is read again, since the run's own was taken while its runner still counted as
   * alive.
   */
  private static Object result(
      BackfillResult result, Backfill backfill, Optional<Instant> earlier) {
    Map<String, Object> fields =
        new HashMap<>(
            Map.of(
                "rows",
                result.rows(),
                "batches",
                result.batches(),
                "done",
                result.done(),
                "status",
                status(backfill.status())));
    earlier.ifPresent(time -> fields.put("finished_earlier", time.toString()));
    return fields;
  }
}
