package dev.eachbatch.cli;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    name = "verify",
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Check an export, or a synced copy, against the database.",
    description = {
      "Reads every file, and every row of the database, by the choices that the copy was made with. A masked column is compared only if its --mask is given. Each table is then:%n",
      "  equal    the copy has the rows that the database has",
      "  changed  the copy is sound, and the database has changed since",
      "  damaged  the copy is wrong; it exits with 3, and the next run repairs it%n"
    })
final class VerifyCommand extends Job {
  @Parameters(
      index = "1",
      paramLabel = "COPY",
      description = "An export's folder, or a sync's namespace.")
  String copy = "";

  @Mixin ChoiceFlags choices = new ChoiceFlags();
  @Mixin LakeFlags lake = new LakeFlags();

  @Option(
      names = "--exact",
      order = 6,
      description = "Exit with 3 unless all of the copy is compared and equal.")
  boolean exact;

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    return report(
        choices.applyTo(EachBatch.database(spark, given)), database -> database.verify(copy));
  }

  @Override
  boolean passes(Report report) {
    return exact ? report.equal() : report.ok();
  }

  @Override
  String summary(Report report, double seconds) {
    if (!report.ok()) {
      return "The copy is damaged.";
    } else if (report.equal()) {
      return "The copy equals the database.";
    }
    return report.tables().stream().anyMatch(table -> table.state() == Report.State.CHANGED)
        ? "The copy is sound. The database has changed since; export or sync refreshes it."
        : "The copy is sound, but not all of it was compared.";
  }

  @Override
  String target() {
    return copy;
  }

  @Override
  void prepare(SparkSetup setup) {
    lake.applyTo(setup);
  }
}
