package dev.eachbatch.internal.spark.compat;

import static java.util.stream.Collectors.toSet;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.MetadataAttribute;
import org.apache.spark.sql.catalyst.plans.logical.Join;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeRows;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.plans.logical.WriteDelta;
import org.apache.spark.sql.catalyst.util.RowDeltaUtils;
import org.apache.spark.sql.connector.write.RowLevelOperation;

/**
 * What an UPDATE, a MERGE or a DELETE does with its table's columns. Spark tells a source none of
 * this: it reads every column, and hands back whole rows.
 *
 * @param used the columns whose values the statement needs
 */
public record Clauses(
    List<Clause> inserts, List<Clause> updates, boolean deletes, Set<String> used) {
  /**
   * The columns to which one clause gives a value, and those that it leaves out or calls DEFAULT.
   */
  public record Clause(Set<String> given, Set<String> defaults) {
    public Set<String> assigned() {
      return Stream.concat(given.stream(), defaults.stream()).collect(toSet());
    }
  }

  /**
   * Returns the clauses of the running command that has this operation. There is none under
   * EXPLAIN.
   */
  public static Optional<Clauses> of(SparkSession spark, RowLevelOperation operation) {
    return running(spark, WriteDelta.class)
        .filter(write -> write.operation() == operation)
        .findFirst()
        .map(Clauses::of);
  }

  /**
   * Returns the clauses of a running MERGE that only inserts. Spark turns such a MERGE into an
   * append, after an anti-join with the very node that it appends to.
   */
  public static Optional<Clauses> ofAppend(SparkSession spark) {
    return running(spark, V2WriteCommand.class)
        .filter(
            write ->
                Nodes.of(write.query(), Join.class).stream()
                    .anyMatch(
                        join ->
                            join.joinType().sql().equals("LEFT ANTI")
                                && join.right().outputSet().contains(columns(write).get(0))))
        .findFirst()
        .map(
            write ->
                new Clauses(
                    outputs(write.query()).stream()
                        .map(row -> clause(columns(write), row, true))
                        .toList(),
                    List.of(),
                    false,
                    Set.of()));
  }

  /**
   * Returns the columns that some updates assign and others keep. Only a comparison with the old
   * value tells which a row has had.
   */
  public Set<String> compared() {
    return updates.stream()
        .flatMap(clause -> clause.assigned().stream())
        .filter(name -> !updates.stream().allMatch(clause -> clause.assigned().contains(name)))
        .collect(toSet());
  }

  private static Clauses of(WriteDelta write) {
    List<Attribute> columns = columns(write);
    LogicalPlan top = top(write.query());
    List<Clause> inserts = new ArrayList<>();
    List<Clause> updates = new ArrayList<>();
    boolean deletes = false;
    List<Expression> evaluated = new ArrayList<>();
    for (List<Expression> row : outputs(top)) {
      int operation = (Integer) ((Literal) row.get(0)).value();
      if (operation == RowDeltaUtils.DELETE_OPERATION()) {
        deletes = true;
      } else {
        List<Expression> values = row.subList(1, 1 + columns.size());
        boolean updating = operation == RowDeltaUtils.UPDATE_OPERATION();
        (updating ? updates : inserts)
            .add(clause(columns, values, !updating || DefaultCells.mayBeIn(write)));
        IntStream.range(0, columns.size())
            .filter(i -> !is(values.get(i), columns.get(i)))
            .forEach(i -> evaluated.add(values.get(i)));
      }
    }
    instructions(top).forEach(instruction -> evaluated.add(instruction.condition()));
    for (LogicalPlan node : Nodes.of(write.query(), LogicalPlan.class)) {
      if (node != top && !Seqs.of(node, "children", LogicalPlan.class).isEmpty()) {
        Seqs.of(node, "expressions", Expression.class).stream()
            .filter(expression -> !(node instanceof Project && expression instanceof Attribute))
            .forEach(evaluated::add);
      }
    }
    Set<String> used =
        columns.stream()
            .filter(
                column -> evaluated.stream().anyMatch(each -> each.references().contains(column)))
            .map(Attribute::name)
            .collect(toSet());
    return new Clauses(inserts, updates, deletes, used);
  }

  private static <T> Stream<T> running(SparkSession spark, Class<T> type) {
    return Commands.running(spark.sparkContext()).stream()
        .flatMap(command -> Nodes.of(command.logical(), type).stream());
  }

  private static List<Attribute> columns(V2WriteCommand write) {
    return Seqs.of(write.table(), "output", Attribute.class).stream()
        .filter(column -> !MetadataAttribute.isValid(column.metadata()))
        .toList();
  }

  /** Returns the node that makes the rows that are written. */
  private static LogicalPlan top(LogicalPlan query) {
    return Nodes.of(query, LogicalPlan.class).stream()
        .filter(node -> node instanceof MergeRows || node instanceof Project)
        .findFirst()
        .orElseThrow();
  }

  /** Returns the expressions that each clause gives the columns of a row. */
  static List<List<Expression>> outputs(LogicalPlan query) {
    LogicalPlan top = top(query);
    Stream<List<Expression>> rows =
        top instanceof Project
            ? Stream.of(Seqs.of(top, "projectList", Expression.class))
            : instructions(top)
                .flatMap(instruction -> Seqs.of(instruction, "outputs", Object.class).stream())
                .map(row -> Seqs.items(row, Expression.class));
    return rows.map(
            row ->
                row.stream()
                    .map(cell -> cell instanceof Alias alias ? alias.child() : cell)
                    .toList())
        .toList();
  }

  private static Stream<MergeRows.Instruction> instructions(LogicalPlan node) {
    return Stream.of(
            "matchedInstructions", "notMatchedInstructions", "notMatchedBySourceInstructions")
        .filter(name -> node instanceof MergeRows)
        .flatMap(name -> Seqs.of(node, name, MergeRows.Instruction.class).stream());
  }

  private static Clause clause(
      List<Attribute> columns, List<Expression> values, boolean mayHaveDefaults) {
    Clause clause = new Clause(new HashSet<>(), new HashSet<>());
    for (int i = 0; i < columns.size(); i++) {
      if (!is(values.get(i), columns.get(i))) {
        boolean isDefault =
            DefaultCells.isDefaultOf(columns.get(i), values.get(i), mayHaveDefaults);
        (isDefault ? clause.defaults : clause.given).add(columns.get(i).name());
      }
    }
    return clause;
  }

  private static boolean is(Expression value, Attribute column) {
    return value instanceof Attribute attribute && attribute.exprId().equals(column.exprId());
  }
}
