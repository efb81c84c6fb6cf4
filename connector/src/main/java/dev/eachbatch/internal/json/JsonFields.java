package dev.eachbatch.internal.json;

import dev.eachbatch.BackfillFailure;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.DryRun;
import dev.eachbatch.Plan;
import dev.eachbatch.Report;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * The fields of the API's results, as the command prints them and as Python receives them. Each map
 * can be added to.
 */
public final class JsonFields {
  private JsonFields() {}

  public static Map<String, Object> of(Report report) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("ok", report.ok());
    fields.put("equal", report.equal());
    fields.put("moment", report.moment().toString());
    fields.put("tables", report.tables().stream().map(JsonFields::of).toList());
    fields.put("notes", report.notes());
    return fields;
  }

  public static Map<String, Object> of(Plan plan) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("key", plan.key());
    fields.put("strategy", plan.strategy());
    fields.put("batch_rows", plan.batchRows());
    fields.put("partitions", plan.partitions());
    fields.put("sampled", plan.sampled());
    fields.put("advice", plan.advice());
    fields.put("sql", plan.sql());
    fields.put("walk_sql", plan.walkSql());
    return fields;
  }

  public static Map<String, @Nullable Object> of(BackfillStatus backfill) {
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

  public static Map<String, Object> of(BackfillFailure row) {
    return new TreeMap<>(
        Map.of(
            "key",
            row.key(),
            "error",
            row.error(),
            "sql_state",
            row.sqlState(),
            "failed_at",
            row.failedAt().toString()));
  }

  public static Map<String, Object> of(DryRun dry) {
    return new TreeMap<>(
        Map.of(
            "sql",
            dry.sql(),
            "explain",
            dry.explain(),
            "estimated_rows",
            dry.estimatedRows(),
            "estimated_batches",
            dry.estimatedBatches(),
            "advice",
            dry.advice()));
  }

  private static Map<String, Object> of(Report.Table table) {
    Map<String, Object> fields = new LinkedHashMap<>();
    fields.put("name", table.name());
    fields.put("state", table.state());
    fields.put("strategy", table.strategy());
    fields.put("rows", table.rows());
    fields.put("parts", table.parts());
    fields.put("bytes", table.bytes());
    fields.put("moved_rows", table.movedRows());
    fields.put("moved_parts", table.movedParts());
    fields.put("moved_bytes", table.movedBytes());
    fields.put("deleted_rows", table.deletedRows());
    fields.put("version", table.version());
    fields.put("seconds", table.time().toMillis() / 1000.0);
    fields.put("detail", table.detail());
    return fields;
  }
}
