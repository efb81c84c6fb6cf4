package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import java.util.Map;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;

final class ExportProcedure extends Procedure {
  static final String CHOICES =
      "include_tables ARRAY<STRING>, exclude_tables ARRAY<STRING>, where_sql MAP<STRING, STRING>, drop_columns ARRAY<STRING>, mask_sql MAP<STRING, STRING>";

  static final String DRY_RUN = "dry_run BOOLEAN";
  static final String REPLACE_CHOICES = "replace_choices BOOLEAN";

  ExportProcedure() {
    super(
        "export",
        "Exports the database to Parquet; or resumes or refreshes an export.",
        "dir STRING NOT NULL",
        CHOICES,
        DRY_RUN,
        OPTIONS,
        REPLACE_CHOICES);
  }

  @Override
  ProcedureResult call(Arguments call) {
    Database database = chosen(call);
    return result(
        call.flag("dry_run").orElse(false)
            ? database.dryRun(call.text("dir"))
            : database.export(call.text("dir")));
  }

  static Database chosen(Arguments call) {
    call.find("replace_choices").ifPresent(flag -> call.options().put("replaceChoices", flag));
    Database database =
        EachBatch.database(SparkSession.active(), call.options())
            .include(call.texts("include_tables"))
            .exclude(call.texts("exclude_tables"))
            .dropColumns(call.texts("drop_columns"));
    for (Map.Entry<String, String> each : call.pairs("where_sql").entrySet()) {
      database = database.where(each.getKey(), each.getValue());
    }
    for (Map.Entry<String, String> each : call.pairs("mask_sql").entrySet()) {
      database = database.mask(each.getKey(), each.getValue());
    }
    return database;
  }

  static ProcedureResult result(Report report) {
    return ProcedureResult.ofRows(
        "name STRING, state STRING, rows BIGINT, parts BIGINT, moved_rows BIGINT, moved_parts BIGINT, ok BOOLEAN, detail STRING, deleted_rows BIGINT",
        report.tables().stream()
            .map(
                table ->
                    RowFactory.create(
                        table.name(),
                        table.state().name(),
                        table.rows(),
                        table.parts(),
                        table.movedRows(),
                        table.movedParts(),
                        table.state() != Report.State.DAMAGED,
                        table.detail(),
                        table.deletedRows()))
            .toList());
  }
}
