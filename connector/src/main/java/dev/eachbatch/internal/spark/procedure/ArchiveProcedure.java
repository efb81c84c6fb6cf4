package dev.eachbatch.internal.spark.procedure;

final class ArchiveProcedure extends Procedure {

  ArchiveProcedure() {
    super(
        "archive",
        "Starts or resumes an archive, which moves rows into Parquet files.",
        "name STRING NOT NULL, table_name STRING NOT NULL, dir STRING NOT NULL, where_sql STRING, dry_run BOOLEAN",
        OPTIONS,
        "index_where_sql STRING, max_batches BIGINT, max_run_time STRING",
        "max_failed_rows BIGINT, recurring BOOLEAN, amend BOOLEAN, retry_failures BOOLEAN");
  }

  @Override
  ProcedureResult call(Arguments call) {
    return BackfillProcedure.run(
        name,
        call.table(call.text("table_name")).archive(call.text("name"), call.text("dir")),
        call);
  }
}
