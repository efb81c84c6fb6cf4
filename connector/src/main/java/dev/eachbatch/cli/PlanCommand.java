package dev.eachbatch.cli;

import dev.eachbatch.EachBatch;
import dev.eachbatch.Plan;
import dev.eachbatch.internal.json.JsonFields;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(
    name = "plan",
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Show how Spark would read one table, and what would make that faster.")
final class PlanCommand extends Job {
  @Parameters(index = "1", paramLabel = "TABLE", description = "A table or a view, as in SQL.")
  String table = "";

  @Override
  Result run(SparkSession spark, Map<String, String> given) {
    given.put("dbtable", table);
    Plan plan = EachBatch.table(spark, given).plan();
    Map<String, Object> fields = JsonFields.of(plan);
    fields.put("partitions", plan.partitions().size());
    return new Result(0, plan.toString(), fields);
  }
}
