package dev.eachbatch.cli;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** What the commands export and sync have in common. */
abstract class CopyCommand extends Job {
  @Mixin ChoiceFlags choices = new ChoiceFlags();

  @Option(
      names = "--dry-run",
      order = 6,
      description = "Check everything, show sizes and strategies, and write nothing.")
  boolean dryRun;

  @Option(
      names = "--replace-choices",
      order = 7,
      description = "Go on, though this shows what the copy hid or erases what it held.")
  boolean replaceChoices;

  abstract Report copy(Database database);

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    if (replaceChoices) {
      given.put("replaceChoices", "true");
    }
    return report(choices.applyTo(EachBatch.database(spark, given)), this::copy);
  }

  @Override
  String summary(Report report, double seconds) {
    long rows = report.tables().stream().mapToLong(Report.Table::rows).sum();
    return dryRun
        ? String.format(
            Locale.ROOT, "About %,d rows would be %sed. Nothing was written.", rows, spec.name())
        : String.format(
            Locale.ROOT,
            "%s has %,d %s. Moved %,d, in %.1f s.",
            target(),
            rows,
            rows == 1 ? "row" : "rows",
            report.tables().stream().mapToLong(Report.Table::movedRows).sum(),
            seconds);
  }
}
