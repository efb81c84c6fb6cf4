package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Plan;

final class PlanProcedure extends Procedure {

  PlanProcedure() {
    super("plan", "Says how a read of every row would go.", "table_name STRING NOT NULL", OPTIONS);
  }

  @Override
  ProcedureResult call(Arguments call) {
    Plan plan = call.table(call.text("table_name")).plan();
    return ProcedureResult.of(
        "key STRING, strategy STRING, batch_rows BIGINT, batches BIGINT, partitions INT, sampled BOOLEAN, advice ARRAY<STRING>, sql STRING, walk_sql STRING",
        plan.key(),
        plan.strategy(),
        plan.batchRows(),
        plan.partitions().stream().mapToLong(Plan.Partition::batches).sum(),
        plan.partitions().size(),
        plan.sampled(),
        plan.advice(),
        plan.sql(),
        plan.walkSql());
  }
}
