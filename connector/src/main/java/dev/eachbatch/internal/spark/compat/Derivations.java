package dev.eachbatch.internal.spark.compat;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.CaseWhen;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.EqualNullSafe;
import org.apache.spark.sql.catalyst.expressions.EqualTo;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.plans.logical.Join;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeRows;
import org.apache.spark.sql.catalyst.plans.logical.Sort;
import org.apache.spark.sql.catalyst.plans.logical.Union;

/** Tells how the columns of one of Spark's logical plans are made from other columns. */
final class Derivations {
  /** These nodes hand on a column without looking at it, unless their expressions do. */
  private static final Pattern PASSING_NODES =
      Pattern.compile(
          "Project|Filter|Join|Union|MergeRows|Sort|Window|Generate|Sample|Tail|Offset|(Local|Global)Limit|Repartition\\w*|RebalancePartitions|\\w+EvalPython|SubqueryAlias|Subquery|View");

  /** These expressions hand on an operand as it is, or ask only whether it is NULL. */
  private static final Pattern PASSING_EXPRESSIONS =
      Pattern.compile(
          "Alias|If|CaseWhen|Coalesce|Is(Not)?Null|Known(NotNull|Nullable)|AssertNotNull|Keep|Discard|Split");

  private final List<LogicalPlan> nodes;
  private final Map<ExprId, List<Expression>> definitions = new HashMap<>();

  Derivations(LogicalPlan plan) {
    nodes = Nodes.withSubqueries(plan, LogicalPlan.class);
    nodes.stream().filter(node -> !inputs(node).isEmpty()).forEach(this::define);
  }

  /** Returns the scans, and the other nodes that have no input. */
  List<LogicalPlan> leaves() {
    return nodes.stream().filter(node -> inputs(node).isEmpty()).toList();
  }

  /**
   * Returns the expressions that give a column its values. A column that comes straight from a leaf
   * has none.
   */
  List<Expression> of(Attribute column) {
    return definitions.getOrDefault(column.exprId(), List.of());
  }

  /**
   * Returns what a value is made of, one step back. A column is followed only on its first visit.
   */
  List<Expression> sources(Expression value, Set<ExprId> visited) {
    if (value instanceof Attribute column) {
      return visited.add(column.exprId()) ? of(column) : List.of();
    }
    return operands(value);
  }

  /** Returns every column whose values may end up in one of these expressions, changed or not. */
  Set<ExprId> behind(List<? extends Expression> expressions) {
    Set<ExprId> found = new HashSet<>();
    for (Deque<Expression> open = new ArrayDeque<>(expressions); !open.isEmpty(); ) {
      open.addAll(sources(open.pop(), found));
    }
    return found;
  }

  /** Returns every column whose values Spark compares or computes with. */
  Set<ExprId> inspected() {
    List<Expression> operands = new ArrayList<>();
    for (LogicalPlan node : nodes) {
      if (!PASSING_NODES.matcher(node.nodeName()).matches()) {
        inputs(node).forEach(input -> operands.addAll(output(input)));
      } else if (!onlyArranges(node)) {
        allExpressions(node)
            .filter(part -> !isPassing(part))
            .forEach(part -> operands.addAll(ListUtils.union(children(part), operands(part))));
      }
    }
    return behind(operands);
  }

  /** Returns both sides of each equality by which two columns are joined. */
  List<Expression> joinKeys() {
    return nodes.stream()
        .filter(Join.class::isInstance)
        .flatMap(Derivations::allExpressions)
        .filter(part -> part instanceof EqualTo || part instanceof EqualNullSafe)
        .map(Derivations::children)
        .filter(sides -> sides.stream().noneMatch(Expression::foldable))
        .flatMap(List::stream)
        .toList();
  }

  List<Cast> casts() {
    return nodes.stream()
        .flatMap(Derivations::allExpressions)
        .filter(Cast.class::isInstance)
        .map(Cast.class::cast)
        .toList();
  }

  /**
   * Returns the children that an expression's value is made of, without the conditions that choose
   * among them.
   */
  static List<Expression> operands(Expression expression) {
    List<Expression> children = children(expression);
    if (expression instanceof SubqueryExpression subquery) {
      return List.copyOf(output(subquery.plan()));
    } else if (expression instanceof If || expression instanceof CaseWhen) {
      return IntStream.range(0, children.size())
          .filter(i -> i % 2 == 1 || i == children.size() - 1)
          .mapToObj(children::get)
          .toList();
    }
    return children;
  }

  static List<Attribute> output(LogicalPlan node) {
    return Seqs.of(node, "output", Attribute.class);
  }

  private void define(LogicalPlan node) {
    List<Attribute> output = output(node);
    if (node instanceof MergeRows || node instanceof Union) {
      List<? extends List<? extends Expression>> rows =
          node instanceof Union
              ? inputs(node).stream().map(Derivations::output).toList()
              : Clauses.outputs(node);
      for (List<? extends Expression> row : rows) {
        for (int i = 0; i < Math.min(row.size(), output.size()); i++) {
          define(output.get(i), List.of(row.get(i)));
        }
      }
      return;
    }
    List<Attribute> given = inputs(node).stream().flatMap(input -> output(input).stream()).toList();
    Set<ExprId> known =
        given.stream().map(Attribute::exprId).collect(Collectors.toCollection(HashSet::new));
    List<Expression> expressions = expressions(node);
    for (Expression expression : expressions) {
      if (expression instanceof Alias alias) {
        define(alias.toAttribute(), List.of(alias.child()));
        known.add(alias.exprId());
      }
    }
    boolean passing = PASSING_NODES.matcher(node.nodeName()).matches();
    output.stream()
        .filter(column -> !known.contains(column.exprId()))
        .forEach(column -> define(column, passing ? expressions : given));
  }

  private void define(Attribute column, List<? extends Expression> expressions) {
    definitions.computeIfAbsent(column.exprId(), id -> new ArrayList<>()).addAll(expressions);
  }

  /** A write's own shuffle and sort only bring equal keys together. */
  private static boolean onlyArranges(LogicalPlan node) {
    return node.nodeName().matches("Repartition\\w*|RebalancePartitions")
        || (node instanceof Sort sort && !sort.global());
  }

  private static boolean isPassing(Expression expression) {
    return PASSING_EXPRESSIONS.matcher(expression.nodeName()).matches()
        || (expression instanceof Cast cast && cast.child().dataType().sameType(cast.dataType()));
  }

  /** Returns a node's expressions, and every expression inside them. */
  private static Stream<Expression> allExpressions(LogicalPlan node) {
    return expressions(node).stream().flatMap(Derivations::parts);
  }

  private static Stream<Expression> parts(Expression expression) {
    return Stream.concat(
        Stream.of(expression), children(expression).stream().flatMap(Derivations::parts));
  }

  private static List<Expression> children(Expression expression) {
    return Seqs.of(expression, "children", Expression.class);
  }

  private static List<Expression> expressions(LogicalPlan node) {
    return Seqs.of(node, "expressions", Expression.class);
  }

  private static List<LogicalPlan> inputs(LogicalPlan node) {
    return Seqs.of(node, "children", LogicalPlan.class);
  }
}
