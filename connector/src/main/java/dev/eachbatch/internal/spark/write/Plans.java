package dev.eachbatch.internal.spark.write;

import dev.eachbatch.internal.spark.compat.Nodes;
import java.util.List;
import java.util.Optional;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.catalyst.plans.logical.AppendData;
import org.apache.spark.sql.catalyst.trees.CurrentOrigin;
import org.apache.spark.sql.catalyst.trees.Origin;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;

/** Spark tells a write only its schema. The rest is in the plans of this thread's command. */
final class Plans {
  private Plans() {}

  static Optional<QueryExecution> running(SparkContext context) {
    return Optional.ofNullable(context.getLocalProperty(SQLExecution.EXECUTION_ID_KEY()))
        .map(id -> SQLExecution.getQueryExecution(Long.parseLong(id)));
  }

  /**
   * The append whose write is being built; none for a stream, or under EXPLAIN. Spark builds each
   * of a statement's several under its place in the text.
   */
  static Optional<AppendData> append(SparkContext context) {
    List<AppendData> all =
        running(context)
            .map(command -> Nodes.of(command.logical(), AppendData.class))
            .orElse(List.of());
    return all.stream()
        .filter(append -> all.size() == 1 || samePlace(append.origin(), CurrentOrigin.get()))
        .findFirst();
  }

  /** Whether the write that is being built comes from SQL text. */
  static boolean fromSql() {
    return CurrentOrigin.get().sqlText().isDefined();
  }

  static boolean samePlace(Origin one, Origin other) {
    return one.startIndex().isDefined()
        && one.startIndex().equals(other.startIndex())
        && one.sqlText().equals(other.sqlText());
  }
}
