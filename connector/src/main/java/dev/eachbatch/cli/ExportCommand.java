package dev.eachbatch.cli;

import dev.eachbatch.Database;
import dev.eachbatch.Report;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(
    name = "export",
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Export a database to Parquet; run again, resume or refresh it.",
    description =
        "Writes each table to DIR/schema.table/, all as of one moment. A later run keeps the parts that have not changed, "
            + "and writes the others again. The earlier export stays readable until the new one is whole.%n",
    footer = {
      "",
      "Patterns are as for pg_dump: public.*, *.audit_?, '\"MixedCase\"'. One that",
      "matches nothing is an error. Give the same choices at each run.",
      "",
      "Example:",
      "  eachbatch export postgresql://app@localhost/shop /data/shop \\",
      "    -T '*.sessions' --where 'public.orders=tenant_id = 7' \\",
      "    --drop-column public.users.password_hash \\",
      "    --mask 'public.users.email=md5(email)'"
    })
final class ExportCommand extends CopyCommand {
  @Parameters(
      index = "1",
      paramLabel = "DIR",
      description = "An empty folder or an earlier export, on this machine or at s3://bucket/path.")
  String dir = "";

  @Override
  Report copy(Database database) {
    return dryRun ? database.dryRun(dir) : database.export(dir);
  }

  @Override
  String target() {
    return dir;
  }
}
