package dev.eachbatch.cli;

import dev.eachbatch.Backfill;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(name = "run", header = "Start or resume a backfill.")
final class BackfillRunCommand extends RunCommand {

  @Option(
      names = "--set",
      paramLabel = "SQL",
      order = 0,
      description = "Update each row: what follows SET.")
  @Nullable String set;

  @Option(names = "--delete", order = 1, description = "Delete each row.")
  boolean delete;

  @Option(
      names = "--statement",
      paramLabel = "SQL",
      order = 2,
      description = "Run this for each batch, whose rows are the relation batch.")
  @Nullable String statement;

  @Option(names = "--no-lock-rows", order = 5, description = "Do not lock the rows of a statement.")
  boolean unlocked;

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    if (Stream.of(set != null, delete, statement != null).filter(work -> work).count() != 1) {
      throw new EachBatchException(
          "Give exactly one of --set, --delete and --statement. Each run needs it again.");
    }
    return super.run(spark, given);
  }

  @Override
  Backfill define(EachBatch target) {
    Backfill backfill = target.backfill(name).lockRows(!unlocked);
    return set != null
        ? backfill.set(set)
        : statement != null ? backfill.statement(statement) : backfill.delete();
  }
}
