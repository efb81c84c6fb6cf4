package dev.eachbatch.internal.spark.compat;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.trees.CurrentOrigin;
import org.apache.spark.sql.catalyst.trees.Origin;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.execution.ExternalRDD;
import org.apache.spark.sql.execution.LogicalRDD;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.datasources.LogicalRelation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd;

/**
 * Looks at the command that this thread runs. Spark tells a write only its schema, and the rest is
 * in that command's plans.
 */
public final class Commands {
  /**
   * What a command says of the rows that it appends.
   *
   * @param shown the table's columns as the command sees them; a view keeps those that it was made
   *     with
   * @param read the tables that the query reads
   * @param readByJdbc the descriptions of the tables that the query reads with Spark's JDBC source
   * @param readByRdd whether an RDD in the query scans some table while the rows are written
   */
  public record RunningInsert(
      boolean byName,
      List<String> shown,
      DefaultCells defaults,
      List<Table> read,
      List<String> readByJdbc,
      boolean readByRdd) {}

  private Commands() {}

  static Optional<QueryExecution> running(SparkContext context) {
    return Optional.ofNullable(context.getLocalProperty(SQLExecution.EXECUTION_ID_KEY()))
        .map(id -> SQLExecution.getQueryExecution(Long.parseLong(id)));
  }

  /**
   * Returns the command whose write is being built. There is none for a stream, or under EXPLAIN.
   * Where a statement has several, Spark builds each under its own place in the SQL text.
   */
  public static Optional<RunningInsert> insert(SparkSession spark) {
    List<V2WriteCommand> all =
        running(spark.sparkContext())
            .map(command -> Nodes.of(command.logical(), V2WriteCommand.class))
            .orElse(List.of());
    return all.stream()
        .filter(
            append ->
                all.size() == 1 || samePlace(((LogicalPlan) append).origin(), CurrentOrigin.get()))
        .findFirst()
        .map(
            append ->
                new RunningInsert(
                    append.isByName(),
                    List.of(((LogicalPlan) append.table()).schema().fieldNames()),
                    DefaultCells.of(spark, append),
                    Nodes.withSubqueries(append.query(), DataSourceV2Relation.class).stream()
                        .map(DataSourceV2Relation::table)
                        .toList(),
                    Nodes.withSubqueries(append.query(), LogicalRelation.class).stream()
                        .map(relation -> relation.relation().toString())
                        .filter(text -> text.startsWith("JDBCRelation"))
                        .toList(),
                    readsByRdd(append.query())));
  }

  /**
   * Finds a scan behind an RDD such as {@code df.rdd()}. Only the RDD's scope tells a batch's scan
   * from a stream's.
   */
  private static boolean readsByRdd(LogicalPlan query) {
    return Stream.<RDD<?>>concat(
            Nodes.withSubqueries(query, LogicalRDD.class).stream().map(LogicalRDD::rdd),
            Nodes.withSubqueries(query, ExternalRDD.class).stream()
                .map(node -> ((ExternalRDD<?>) node).rdd()))
        .flatMap(rdd -> Seqs.of(rdd, "getNarrowAncestors", RDD.class).stream())
        .map(rdd -> ((RDD<?>) rdd).scope())
        .anyMatch(scope -> scope.isDefined() && scope.get().name().startsWith("BatchScan"));
  }

  /** Whether the write that is being built comes from SQL text. */
  public static boolean fromSql() {
    return CurrentOrigin.get().sqlText().isDefined();
  }

  /** Returns the id of the SQL execution that has ended, if the event is such an end. */
  public static Optional<Long> ended(SparkListenerEvent event) {
    return Optional.ofNullable(
        event instanceof SparkListenerSQLExecutionEnd end ? end.executionId() : null);
  }

  static boolean samePlace(Origin one, Origin other) {
    return one.startIndex().isDefined()
        && one.startIndex().equals(other.startIndex())
        && one.sqlText().equals(other.sqlText());
  }

  /** Returns the optimized command that has this write. */
  static Optional<V2WriteCommand> optimized(QueryExecution running, Write write) {
    return Nodes.of(running.optimizedPlan(), V2WriteCommand.class).stream()
        .filter(
            command ->
                ((LogicalPlan) command).productIterator().contains(scala.Option.apply(write)))
        .findFirst();
  }
}
