package dev.eachbatch.cli;

import dev.eachbatch.Backfill;
import dev.eachbatch.EachBatch;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(
    name = "archive",
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Move rows into Parquet files; run again, resume it.",
    description =
        "Deletes the rows that --where chooses, each after a file that holds it has been stored and read back. "
            + "It is a backfill, so eachbatch backfill watches and controls it.%n",
    footer = {
      "",
      "Example:",
      "  eachbatch archive postgresql://app@localhost/shop old-events events \\",
      "    /data/events --where \"created_at < '2024-01-01'\""
    })
final class ArchiveCommand extends RunCommand {
  @Parameters(
      index = "3",
      paramLabel = "DIR",
      description =
          "An empty folder or an archive of this table, on this machine or at s3://bucket/path.")
  String dir = "";

  @Override
  Backfill define(EachBatch target) {
    return target.archive(name, dir);
  }

  @Override
  String target() {
    return dir;
  }
}
