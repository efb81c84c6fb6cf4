package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Count;
import dev.eachbatch.CountResult;
import dev.eachbatch.internal.options.Option;
import java.util.Optional;

final class CountProcedure extends Procedure {

  CountProcedure() {
    super(
        "count",
        "Counts rows, and can stop and resume.",
        "table_name STRING NOT NULL",
        OPTIONS,
        "where_sql STRING, max_run_time STRING, resume_from STRING");
  }

  @Override
  ProcedureResult call(Arguments call) {
    Optional<String> earlier = call.parsedOptions().find(Option.WHERE);
    call.find("where_sql")
        .map(sql -> earlier.map(first -> "(" + first + "\n) AND (" + sql + "\n)").orElse(sql))
        .ifPresent(sql -> call.options().put("where", sql));
    Count count =
        call.table(call.text("table_name"))
            .count()
            .resumeFrom(call.find("resume_from").orElse(null));
    CountResult result = call.duration("max_run_time").map(count::maxRunTime).orElse(count).run();
    return ProcedureResult.of(
        "count BIGINT, done BOOLEAN, token STRING", result.count(), result.done(), result.token());
  }
}
