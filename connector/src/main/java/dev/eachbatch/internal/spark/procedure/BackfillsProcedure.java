package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.BackfillDetails;
import dev.eachbatch.EachBatch;
import dev.eachbatch.internal.common.Errors;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

final class BackfillsProcedure extends Procedure {
  BackfillsProcedure() {
    super(
        "backfills",
        "Tells all about each backfill, or about one.",
        "name STRING",
        BackfillControlProcedure.TABLE,
        OPTIONS);
  }

  @Override
  ProcedureResult call(Arguments call) {
    Errors.refuse(
        call.find("name").isEmpty() && call.find("table_name").isPresent(),
        "Procedure backfills takes table_name only with a name.");
    List<BackfillDetails> all =
        call.find("name").isPresent()
            ? List.of(BackfillControlProcedure.find(call).details())
            : EachBatch.database(SparkSession.active(), call.options()).backfills();
    return ProcedureResult.ofRows(
        BackfillControlProcedure.STATUS
            + ", table_name STRING, failed_rows BIGINT, running BOOLEAN, rows_per_second DOUBLE, seconds_left BIGINT, seconds_waiting BIGINT, last_progress TIMESTAMP, finished_at TIMESTAMP, tuning STRING",
        all.stream().map(BackfillsProcedure::row).toList());
  }

  private static Row row(BackfillDetails details) {
    List<@Nullable Object> values =
        new ArrayList<>(BackfillControlProcedure.values(details.status()));
    Collections.addAll(
        values,
        details.table(),
        details.failedRows(),
        details.running(),
        details.rowsPerSecond(),
        details.timeLeft().map(Duration::toSeconds).orElse(null),
        details.waitingFor().map(Duration::toSeconds).orElse(null),
        details.lastProgress().orElse(null),
        details.finishedAt().orElse(null),
        details.tuning().isEmpty() ? null : details.tuning().toString());
    return RowFactory.create(values.toArray());
  }
}
