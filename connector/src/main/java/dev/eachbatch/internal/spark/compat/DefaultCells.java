package dev.eachbatch.internal.spark.compat;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.analysis.ResolvedInlineTable;
import org.apache.spark.sql.catalyst.analysis.UnresolvedAttribute;
import org.apache.spark.sql.catalyst.analysis.UnresolvedInlineTable;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.types.DataTypes;

/**
 * The places where an INSERT INTO says DEFAULT. Spark does not know PostgreSQL's defaults, and has
 * put NULL there. It evaluates VALUES before any source is asked, so those are parsed again.
 *
 * @param rows the ordinals of the DEFAULT columns, for each row of VALUES; or once, for all rows of
 *     a SELECT
 */
public record DefaultCells(List<Set<Integer>> rows) {
  public static final DefaultCells NONE = new DefaultCells(List.of(Set.of()));

  /**
   * The default that each column of a catalog's table has for a statement that writes. Spark copies
   * it to wherever a default belongs, and its text tells it from a NULL that the user has given.
   */
  public static final String MARKER = "/* PostgreSQL's default */ NULL";

  static DefaultCells of(SparkSession spark, V2WriteCommand command) {
    LogicalPlan append = (LogicalPlan) command;
    if (append.origin().sqlText().isEmpty() || !mayBeIn(append)) {
      return NONE;
    }
    List<LogicalPlan> nodes = Nodes.of(command.query(), LogicalPlan.class);
    List<Expression> sources = sources(command.query(), nodes);
    LogicalPlan leaf = nodes.get(nodes.size() - 1);
    List<List<Expression>> values =
        leaf instanceof LocalRelation || leaf instanceof ResolvedInlineTable
            ? values(spark, append)
            : List.of();
    List<Attribute> columns = Seqs.of(leaf, "output", Attribute.class);
    List<Set<Integer>> rows = new ArrayList<>();
    for (List<Expression> row : values.isEmpty() ? List.of(List.<Expression>of()) : values) {
      List<Attribute> defaults =
          IntStream.range(0, row.size())
              .filter(i -> isDefault(row.get(i)))
              .mapToObj(columns::get)
              .toList();
      if (!defaults.isEmpty() && !onlyPassedOn(nodes.subList(0, nodes.size() - 1))) {
        throw unclear();
      }
      rows.add(
          IntStream.range(0, sources.size())
              .filter(
                  i ->
                      wasDefault(sources.get(i))
                          || defaults.stream().anyMatch(sources.get(i)::semanticEquals))
              .boxed()
              .collect(toSet()));
    }
    return new DefaultCells(rows);
  }

  /** Returns false if the statement's text is known, and lacks the word DEFAULT. */
  static boolean mayBeIn(LogicalPlan statement) {
    return statement.origin().sqlText().isEmpty()
        || statement.origin().sqlText().get().toUpperCase(Locale.ROOT).contains("DEFAULT");
  }

  /**
   * Whether the value that an UPDATE or a MERGE gives a column is that column's default. A table
   * that Spark has loaded for a read, and then reused, has no marker. There a typed NULL is taken
   * for the default, if the clause can have one.
   */
  static boolean isDefaultOf(Attribute column, Expression value, boolean possible) {
    return column.metadata().contains("CURRENT_DEFAULT")
        ? isMarker(value)
        : possible && isTypedNull(value);
  }

  private static boolean isMarker(Expression value) {
    return value.origin().sqlText().contains(MARKER)
        || Seqs.of(value, "children", Expression.class).stream().anyMatch(DefaultCells::isMarker);
  }

  /**
   * For a column with no default, Spark puts a NULL that has a type and no cast, as no SQL could.
   */
  private static boolean isTypedNull(Expression value) {
    return value instanceof Literal literal
        && literal.value() == null
        && !literal.dataType().equals(DataTypes.NullType);
  }

  /** Returns the different sets of columns that are DEFAULT in a row. */
  public List<Set<Integer>> patterns() {
    return rows.stream().distinct().toList();
  }

  /**
   * Returns the rows as the write will get them, in the order of {@link #rows}. The write must be
   * running.
   */
  public List<InternalRow> evaluated(SparkSession spark, Write write) {
    return Commands.running(spark.sparkContext()).stream()
        .flatMap(command -> Commands.optimized(command, write).stream())
        .flatMap(
            append ->
                Nodes.of(append.query(), LocalRelation.class).stream()
                    .filter(values -> values.sameOutput(append.query())))
        .map(values -> Seqs.of(values, "data", InternalRow.class))
        .filter(data -> data.size() == rows.size())
        .findFirst()
        .orElseThrow(DefaultCells::unclear);
  }

  /** Returns the expression behind each column of the query, through any renaming. */
  private static List<Expression> sources(LogicalPlan query, List<LogicalPlan> nodes) {
    List<Expression> sources = Seqs.of(query, "output", Expression.class);
    for (LogicalPlan node : nodes) {
      for (Alias alias : aliases(node)) {
        sources.replaceAll(
            source ->
                source instanceof Attribute column && column.exprId().equals(alias.exprId())
                    ? renames(alias) ? alias.child() : alias
                    : source);
      }
    }
    return sources;
  }

  /** A DEFAULT in a SELECT list stays as the name of the value that Spark puts there. */
  private static boolean wasDefault(Expression source) {
    return source instanceof Alias alias
        && alias.name().equalsIgnoreCase("DEFAULT")
        && (isTypedNull(alias.child()) || isMarker(alias.child()));
  }

  /** Whether the nodes keep the rows as they are, and compute nothing from them. */
  private static boolean onlyPassedOn(List<LogicalPlan> nodes) {
    return nodes.stream()
        .allMatch(
            node ->
                (node instanceof Project || node instanceof SubqueryAlias)
                    && aliases(node).stream()
                        .allMatch(alias -> renames(alias) || alias.references().isEmpty()));
  }

  private static List<Alias> aliases(LogicalPlan node) {
    return Seqs.of(node, "expressions", Expression.class).stream()
        .filter(Alias.class::isInstance)
        .map(Alias.class::cast)
        .toList();
  }

  private static boolean renames(Alias alias) {
    return alias.child() instanceof Attribute;
  }

  /** Returns the rows of the statement's VALUES as they were written, if any has a DEFAULT. */
  private static List<List<Expression>> values(SparkSession spark, LogicalPlan append) {
    LogicalPlan parsed;
    try {
      parsed = spark.sessionState().sqlParser().parsePlan(append.origin().sqlText().get());
    } catch (ParseException e) {
      throw unclear();
    }
    LogicalPlan statement =
        !parsed.nodeName().equals("CompoundBody")
            ? parsed
            : Nodes.of(parsed, LogicalPlan.class).stream()
                .filter(node -> holds(node, append))
                .findFirst()
                .orElseThrow(DefaultCells::unclear);
    return Nodes.of(statement, UnresolvedInlineTable.class).stream()
        .map(
            table ->
                Seqs.of(table, "rows", Object.class).stream()
                    .map(row -> Seqs.items(row, Expression.class))
                    .toList())
        .filter(rows -> rows.stream().flatMap(List::stream).anyMatch(DefaultCells::isDefault))
        .findFirst()
        .orElse(List.of());
  }

  /** Whether a node of a parsed script is the statement that has this append. */
  private static boolean holds(LogicalPlan node, LogicalPlan append) {
    return node.nodeName().equals("SingleStatement")
        && node.productElement(0) instanceof LogicalPlan statement
        && Nodes.of(statement, LogicalPlan.class).stream()
            .anyMatch(part -> Commands.samePlace(part.origin(), append.origin()));
  }

  private static boolean isDefault(Expression cell) {
    return cell instanceof UnresolvedAttribute name && name.name().equalsIgnoreCase("DEFAULT");
  }

  private static EachBatchException unclear() {
    return Errors.configuration(
        "Cannot tell which values are DEFAULT in this INSERT INTO. Put VALUES right after the table's name, or leave the column out of its list of columns.");
  }
}
