package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.unsafe.types.UTF8String;

/** Derives from Spark's predicates, pushed or not, the constraints that an index can answer. */
public record Bounds(Relation relation) {
  /** Each alternative costs one probe of an index. */
  private static final int MOST_ALTERNATIVES = 16;

  /** Returns the constraints that hold for every row that passes all the predicates. */
  public List<ColumnConstraint> common(List<Predicate> predicates) {
    return predicates.stream().flatMap(predicate -> common(predicate).stream()).distinct().toList();
  }

  /** Returns the constraints of each arm of the first OR whose arms all have some. */
  public List<List<ColumnConstraint>> alternatives(List<Predicate> predicates) {
    List<ColumnConstraint> common = common(predicates);
    return predicates.stream()
        .map(predicate -> arms(predicate).stream().map(this::common).toList())
        .filter(
            arms ->
                arms.size() > 1
                    && arms.size() <= MOST_ALTERNATIVES
                    && arms.stream().noneMatch(List::isEmpty))
        .findFirst()
        .orElse(List.of())
        .stream()
        .map(arm -> Stream.concat(arm.stream(), common.stream()).distinct().toList())
        .toList();
  }

  private List<ColumnConstraint> common(Expression expression) {
    if (!(expression instanceof Predicate predicate)) {
      return List.of();
    }
    return switch (predicate.name()) {
      case "AND" ->
          Arrays.stream(predicate.children()).flatMap(child -> common(child).stream()).toList();
      case "OR" -> union(arms(predicate).stream().map(this::common).toList());
      default -> Comparison.of(predicate, relation).map(Bounds::of).orElse(List.of());
    };
  }

  private static List<Expression> arms(Expression expression) {
    return expression instanceof Predicate predicate && predicate.name().equals("OR")
        ? Arrays.stream(predicate.children()).flatMap(child -> arms(child).stream()).toList()
        : List.of(expression);
  }

  private static List<ColumnConstraint> of(Comparison test) {
    MappedColumn mapped = test.mapped();
    Mapping mapping = mapped.mapping();
    String column = mapped.name();
    if (test.name().equals("IS_NOT_NULL")) {
      return List.of(ColumnConstraint.of(column, Op.NOT_NULL));
    } else if (test.name().equals("IS_NULL")) {
      boolean onlyStoredNulls = mapping.nullness(mapped.sql()).equals(Optional.of(mapped.sql()));
      return onlyStoredNulls ? List.of(ColumnConstraint.of(column, Op.IS_NULL)) : List.of();
    } else if (test.values().isEmpty()) {
      return List.of();
    }
    Object value = test.values().get(0);
    return switch (test.name()) {
      case "IN" ->
          union(test.values().stream().map(each -> mapping.bounds(column, Op.EQ, each)).toList());
      case "<=>" -> mapping.bounds(column, Op.EQ, value);
      case "STARTS_WITH" ->
          value instanceof UTF8String prefix ? prefixed(mapped, prefix) : List.of();
      default ->
          Optional.ofNullable(Comparison.OPS.get(test.name()))
              .map(op -> mapping.bounds(column, op, value))
              .orElse(List.of());
    };
  }

  /**
   * Strings with a prefix sort from that prefix up to the prefix with its last character raised.
   */
  private static List<ColumnConstraint> prefixed(MappedColumn mapped, UTF8String prefix) {
    List<ColumnConstraint> bounds =
        new ArrayList<>(mapped.mapping().bounds(mapped.name(), Op.GE, prefix));
    int[] points = prefix.toString().codePoints().toArray();
    if (!bounds.isEmpty()
        && points.length > 0
        && points[points.length - 1] < Character.MIN_SURROGATE - 1) {
      points[points.length - 1]++;
      UTF8String end = UTF8String.fromString(new String(points, 0, points.length));
      bounds.addAll(mapped.mapping().bounds(mapped.name(), Op.LT, end));
    }
    return bounds;
  }

  /**
   * Merges the arms of an OR: a column that each arm sets equal to some values gets all of them.
   */
  private static List<ColumnConstraint> union(List<List<ColumnConstraint>> arms) {
    List<ColumnConstraint> union = new ArrayList<>();
    for (String column : arms.get(0).stream().map(ColumnConstraint::column).distinct().toList()) {
      Filters.all(arms.stream().map(arm -> valuesOf(column, arm)))
          .map(lists -> lists.stream().flatMap(List::stream).distinct().toList())
          .ifPresent(values -> union.add(new ColumnConstraint(column, Op.EQ, values, false)));
    }
    return union;
  }

  private static Optional<List<String>> valuesOf(String column, List<ColumnConstraint> arm) {
    return arm.stream()
        .filter(b -> b.op() == Op.EQ && b.column().equals(column))
        .map(ColumnConstraint::values)
        .findFirst();
  }
}
