package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.Database;
import dev.eachbatch.Report;
import org.apache.spark.sql.RowFactory;

final class SyncProcedure extends Procedure {
  SyncProcedure() {
    super(
        "sync",
        "Makes Iceberg or Delta tables equal those of the database.",
        "namespace STRING NOT NULL",
        ExportProcedure.CHOICES,
        ExportProcedure.DRY_RUN,
        OPTIONS,
        ExportProcedure.REPLACE_CHOICES);
  }

  @Override
  ProcedureResult call(Arguments call) {
    Database database = ExportProcedure.chosen(call);
    String namespace = call.text("namespace");
    Report report =
        call.flag("dry_run").orElse(false)
            ? database.dryRunSync(namespace)
            : database.sync(namespace);
    return ProcedureResult.ofRows(
        "name STRING, state STRING, rows BIGINT, moved_rows BIGINT, deleted_rows BIGINT, detail STRING, version BIGINT, seconds DOUBLE, moment TIMESTAMP",
        report.tables().stream()
            .map(
                table ->
                    RowFactory.create(
                        table.name(),
                        table.state().name(),
                        table.rows(),
                        table.movedRows(),
                        table.deletedRows(),
                        table.detail(),
                        table.version(),
                        table.time().toMillis() / 1e3,
                        report.moment()))
            .toList());
  }
}
