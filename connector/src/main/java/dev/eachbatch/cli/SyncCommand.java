package dev.eachbatch.cli;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.internal.options.Durations;
import java.time.Duration;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    name = "sync",
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Keep a copy in Iceberg or Delta current, updates and deletes included.",
    description =
        "Makes each table of NAMESPACE equal its source, all as of one moment. The first run creates the tables. "
            + "A later one merges the rows that have changed, and removes those that are gone. It needs no replication slot.%n",
    footer = {
      "",
      "Patterns are as for export. Give the same choices at each run.",
      "",
      "Example:",
      "  eachbatch sync postgresql://app@localhost/shop shop --iceberg /data/lake"
    })
final class SyncCommand extends CopyCommand {
  @Parameters(
      index = "1",
      paramLabel = "NAMESPACE",
      description =
          "Such as shop, with --iceberg or --delta; or lake.shop, in a catalog that --conf sets up.")
  String namespace = "";

  @Mixin LakeFlags lake = new LakeFlags();

  @Option(
      names = "--every",
      paramLabel = "DURATION",
      order = 8,
      description =
          "Sync again and again, starting this often, such as 1m. An error that exits 75 does not end it.")
  String every = "";

  @Override
  public Integer call() {
    return every.isEmpty() ? super.call() : attempt(this::repeat);
  }

  /** Syncs until the process is stopped, or meets an error that another run would not mend. */
  private int repeat() {
    Duration interval = Durations.parse("--every", every);
    if (dryRun
        || interval.isZero()
        || options.stream()
            .anyMatch(text -> text.matches("(?is)\\s*(snapshotId|replaceChoices)\\s*=.*"))) {
      throw new EachBatchException(
          "--every needs a duration above 0, and cannot go with --dry-run or the options snapshotId and replaceChoices. The flag --replace-choices counts for the first sync.");
    }
    while (true) {
      long start = System.nanoTime();
      int code = super.call();
      if (code != 0 && code != exitCode(Kind.UNAVAILABLE)) {
        return code;
      }
      // Or a later migration could show what the copy hides, with nobody there to agree.
      replaceChoices &= code != 0;
      try {
        Thread.sleep(Math.max(0, interval.minusNanos(System.nanoTime() - start).toMillis()));
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        return code;
      }
    }
  }

  @Override
  Report copy(Database database) {
    return dryRun ? database.dryRunSync(namespace) : database.sync(namespace);
  }

  @Override
  String target() {
    return namespace;
  }

  @Override
  void prepare(SparkSetup setup) {
    lake.applyTo(setup);
  }
}
