package dev.eachbatch.internal.spark.procedure;

import org.apache.spark.sql.RowFactory;

final class BackfillFailuresProcedure extends Procedure {
  BackfillFailuresProcedure() {
    super(
        "backfill_failures",
        "Lists the rows that a backfill has set aside.",
        BackfillControlProcedure.NAME,
        BackfillControlProcedure.TABLE,
        OPTIONS);
  }

  @Override
  ProcedureResult call(Arguments call) {
    return ProcedureResult.ofRows(
        "key ARRAY<STRING>, error STRING, sql_state STRING, failed_at TIMESTAMP",
        BackfillControlProcedure.find(call).failures().stream()
            .map(
                each ->
                    RowFactory.create(each.key(), each.error(), each.sqlState(), each.failedAt()))
            .toList());
  }
}
