package dev.eachbatch.internal.spark.compat;

import java.util.List;
import java.util.Optional;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.AppendData;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.trees.CurrentOrigin;
import org.apache.spark.sql.catalyst.trees.Origin;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd;

/** Spark tells a write only its schema. The rest is in the plans of this thread's command. */
public final class Commands {
  /**
   * What a command says of its write.
   *
   * @param shown the table's columns as it sees them. A view keeps those that it was made with.
   */
  public record Append(boolean byName, List<String> shown, DefaultCells defaults) {}

  private Commands() {}

  static Optional<QueryExecution> running(SparkContext context) {
    return Optional.ofNullable(context.getLocalProperty(SQLExecution.EXECUTION_ID_KEY()))
        .map(id -> SQLExecution.getQueryExecution(Long.parseLong(id)));
  }

  /**
   * The append whose write is being built; none for a stream, or under EXPLAIN. Spark builds each
   * of a statement's several under its place in the text.
   */
  public static Optional<Append> append(SparkSession spark) {
    List<AppendData> all =
        running(spark.sparkContext())
            .map(command -> Nodes.of(command.logical(), AppendData.class))
            .orElse(List.of());
    return all.stream()
        .filter(append -> all.size() == 1 || samePlace(append.origin(), CurrentOrigin.get()))
        .findFirst()
        .map(
            append ->
                new Append(
                    append.isByName(),
                    List.of(((LogicalPlan) append.table()).schema().fieldNames()),
                    DefaultCells.of(spark, append)));
  }

  /** Whether the write that is being built comes from SQL text. */
  public static boolean fromSql() {
    return CurrentOrigin.get().sqlText().isDefined();
  }

  /** The id of the SQL execution whose end this event tells of, if it does. */
  public static Optional<Long> ended(SparkListenerEvent event) {
    return Optional.ofNullable(
        event instanceof SparkListenerSQLExecutionEnd end ? end.executionId() : null);
  }

  static boolean samePlace(Origin one, Origin other) {
    return one.startIndex().isDefined()
        && one.startIndex().equals(other.startIndex())
        && one.sqlText().equals(other.sqlText());
  }
}
