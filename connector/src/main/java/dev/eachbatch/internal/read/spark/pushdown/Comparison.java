package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.model.Op;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.filter.Predicate;

/**
 * A predicate that tests one column against literals of the column's own type.
 *
 * @param name Spark's name for the test, mirrored if the literal came first
 * @param values the literals that are not NULL
 */
record Comparison(MappedColumn mapped, String name, List<Object> values, boolean hasNull) {
  static final Map<String, Op> OPS =
      Map.of("<", Op.LT, "<=", Op.LE, "=", Op.EQ, ">=", Op.GE, ">", Op.GT);

  private static final Map<String, String> MIRRORED =
      Map.of("<", ">", "<=", ">=", ">", "<", ">=", "<=", "=", "=", "<>", "<>", "<=>", "<=>");

  static Optional<Comparison> of(Predicate predicate, Relation relation) {
    List<Expression> children = new ArrayList<>(List.of(predicate.children()));
    String name = predicate.name();
    if (children.size() == 2 && children.get(0) instanceof Literal && MIRRORED.containsKey(name)) {
      Collections.reverse(children);
      name = MIRRORED.get(name);
    }
    Optional<MappedColumn> mapped = children.stream().findFirst().flatMap(relation::mapped);
    if (mapped.isEmpty()) {
      return Optional.empty();
    }
    List<Object> values = new ArrayList<>();
    for (Expression child : children.subList(1, children.size())) {
      // This also rejects a string with a collation, which Spark treats as another type.
      if (!(child instanceof Literal<?> literal)
          || !literal.dataType().equals(mapped.get().mapping().sparkType())) {
        return Optional.empty();
      } else if (literal.value() != null) {
        values.add(literal.value());
      }
    }
    return Optional.of(
        new Comparison(mapped.get(), name, values, values.size() < children.size() - 1));
  }
}
