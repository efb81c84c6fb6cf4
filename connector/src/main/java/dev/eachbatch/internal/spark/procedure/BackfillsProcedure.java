package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.BackfillStatus;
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
    List<BackfillStatus> all =
        call.find("name").isPresent()
            ? List.of(BackfillControlProcedure.find(call).status())
            : EachBatch.database(SparkSession.active(), call.options()).backfills();
    return ProcedureResult.ofRows(
        BackfillControlProcedure.STATUS
            + ", table_name STRING, failed_rows BIGINT, running BOOLEAN, rows_per_second DOUBLE, seconds_left BIGINT, seconds_waiting BIGINT, last_progress TIMESTAMP, finished_at TIMESTAMP, tuning STRING",
        all.stream().map(BackfillsProcedure::row).toList());
  }

  private static Row row(BackfillStatus status) {
    List<@Nullable Object> values = new ArrayList<>(BackfillControlProcedure.values(status));
    Collections.addAll(
        values,
        status.table(),
        status.failedRows(),
        status.running(),
        status.rowsPerSecond(),
        status.timeLeft().map(Duration::toSeconds).orElse(null),
        status.waitingFor().map(Duration::toSeconds).orElse(null),
        status.lastProgress().orElse(null),
        status.finishedAt().orElse(null),
        status.tuning().isEmpty() ? null : status.tuning().toString());
    return RowFactory.create(values.toArray());
  }
}
