package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillResult;
import dev.eachbatch.DryRun;
import dev.eachbatch.internal.common.Errors;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

final class BackfillProcedure extends Procedure {

  BackfillProcedure() {
    super(
        "backfill",
        "Starts or resumes a backfill.",
        "name STRING NOT NULL, table_name STRING NOT NULL, set_sql STRING, where_sql STRING, dry_run BOOLEAN",
        OPTIONS,
        "delete_rows BOOLEAN, statement_sql STRING, index_where_sql STRING, lock_rows BOOLEAN, max_batches BIGINT, max_run_time STRING",
        "max_failed_rows BIGINT, recurring BOOLEAN, amend BOOLEAN, retry_failures BOOLEAN");
  }

  @Override
  ProcedureResult call(Arguments call) {
    Backfill backfill = call.table(call.text("table_name")).backfill(call.text("name"));
    boolean deletes = call.flag("delete_rows").orElse(false);
    long works =
        Stream.of("set_sql", "statement_sql").flatMap(sql -> call.find(sql).stream()).count();
    Errors.refuse(
        works + (deletes ? 1 : 0) != 1,
        "Procedure backfill takes exactly one of set_sql, delete_rows => true and statement_sql.");
    backfill = deletes ? backfill.delete() : backfill;
    backfill = call.find("set_sql").map(backfill::set).orElse(backfill);
    backfill = call.find("statement_sql").map(backfill::statement).orElse(backfill);
    return run(name, call.flag("lock_rows").map(backfill::lockRows).orElse(backfill), call);
  }

  /** Applies the arguments that an archive has too, and runs the backfill. */
  static ProcedureResult run(String procedure, Backfill defined, Arguments call) {
    Backfill backfill = call.find("where_sql").map(defined::where).orElse(defined);
    backfill = call.find("index_where_sql").map(backfill::indexWhere).orElse(backfill);

    backfill =
        call.find("max_batches").map(Long::valueOf).map(backfill::maxBatches).orElse(backfill);
    backfill = call.duration("max_run_time").map(backfill::maxRunTime).orElse(backfill);
    backfill =
        call.find("max_failed_rows")
            .map(Long::valueOf)
            .map(backfill::maxFailedRows)
            .orElse(backfill);
    boolean recurs = call.flag("recurring").orElse(false);
    boolean amends = call.flag("amend").orElse(false);
    boolean retries = call.flag("retry_failures").orElse(false);
    backfill = backfill.recurring(recurs);
    if (call.flag("dry_run").orElse(false)) {
      Errors.refuse(
          amends || retries,
          "Procedure %s cannot have dry_run with amend or retry_failures.",
          procedure);
      DryRun dry = backfill.dryRun();
      return ProcedureResult.of(
          "sql STRING, explain STRING, estimated_rows BIGINT, estimated_batches BIGINT, advice ARRAY<STRING>",
          dry.sql(),
          dry.explain(),
          dry.estimatedRows(),
          dry.estimatedBatches(),
          dry.advice());
    }
    backfill = amends ? backfill.amend() : backfill;
    Optional<Instant> earlier =
        recurs || retries ? Optional.empty() : backfill.status().finishedAt();
    BackfillResult result = retries ? backfill.retryFailures() : backfill.run();
    List<Object> values =
        new ArrayList<>(
            List.of(
                result.status().name(),
                result.status().state().name(),
                result.status().percent(),
                result.rows(),
                result.batches(),
                result.done()));
    earlier.ifPresent(values::add);
    return ProcedureResult.of(
        "name STRING, state STRING, percent DOUBLE, rows BIGINT, batches BIGINT, done BOOLEAN"
            + (earlier.isPresent() ? ", finished_earlier TIMESTAMP" : ""),
        values.toArray());
  }
}
