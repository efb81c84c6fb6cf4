package dev.eachbatch.internal.read.spark.pushdown;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.unsafe.types.UTF8String;

/** Translates Spark's predicates into SQL that is true, false or NULL for exactly the same rows. */
public record Filters(Relation relation) {

  /** Returns the predicate's SQL, or empty if no translation is exact. */
  public Optional<String> sql(Predicate predicate) {
    return switch (predicate.name()) {
      case "ALWAYS_TRUE" -> Optional.of("true");
      case "ALWAYS_FALSE" -> Optional.of("false");
      case "AND", "OR" -> junction(predicate.name(), predicate.children());
      case "NOT" -> condition(predicate.children()[0]).map(sql -> "NOT (" + sql + ")");
      case "BOOLEAN_EXPRESSION" -> condition(predicate.children()[0]);
      default ->
          Comparison.of(predicate, relation)
              .map(Filters::sql)
              .orElseGet(() -> betweenColumns(predicate));
    };
  }

  /** Returns the columns that an expression refers to. */
  public List<MappedColumn> mappedColumns(Expression expression) {
    Optional<MappedColumn> column = relation.mapped(expression);
    return column.isPresent()
        ? List.of(column.get())
        : Stream.of(expression.children()).flatMap(child -> mappedColumns(child).stream()).toList();
  }

  private Optional<String> junction(String operator, Expression[] children) {
    return all(Stream.of(children).map(this::condition))
        .map(parts -> "(" + String.join(" " + operator + " ", parts) + ")");
  }

  private Optional<String> condition(Expression expression) {
    return expression instanceof Predicate predicate
        ? sql(predicate)
        : relation.mapped(expression).flatMap(Filters::operand);
  }

  private static Optional<String> sql(Comparison test) {
    MappedColumn mapped = test.mapped();
    String name = test.name();
    // IS NULL would look inside a composite value, whereas IS DISTINCT FROM tests the value itself.
    if (name.equals("IS_NULL") || name.equals("IS_NOT_NULL")) {
      String sql = name.equals("IS_NULL") ? " IS NOT DISTINCT FROM NULL" : " IS DISTINCT FROM NULL";
      return mapped.mapping().nullness(mapped.sql()).map(value -> "(" + value + sql + ")");
    }
    Stream<Object> values = test.values().stream();
    if (name.matches("STARTS_WITH|ENDS_WITH|CONTAINS")
        && mapped.mapping().sparkType().equals(DataTypes.StringType)) {
      values = values.map(value -> pattern(name, (UTF8String) value));
    } else if (!(name.equals("IN") ? hasNoFloatZero(test) : isBinary(name))) {
      return Optional.empty();
    }
    Stream<Optional<String>> nulls =
        test.hasNull() ? Stream.of(Optional.of("NULL")) : Stream.empty();
    Optional<String> literals =
        all(Stream.concat(values.map(mapped.mapping()::literal), nulls))
            .filter(list -> !list.isEmpty())
            .map(list -> String.join(", ", list));
    return operand(mapped).flatMap(left -> literals.map(right -> compare(left, name, right)));
  }

  private Optional<String> betweenColumns(Predicate predicate) {
    List<MappedColumn> sides =
        Arrays.stream(predicate.children())
            .flatMap(child -> relation.mapped(child).stream())
            .toList();
    String name = predicate.name();
    if (sides.size() != 2
        || !isBinary(name)
        || !sides.get(0).mapping().sparkType().equals(sides.get(1).mapping().sparkType())
        || !sides.stream().allMatch(side -> side.mapping().comparesWithColumns())) {
      return Optional.empty();
    }
    // PostgreSQL would compare a timestamp with a timestamptz in the session's zone.
    boolean mixed =
        sides.get(0).mapping().sparkType().equals(DataTypes.TimestampType)
            && !sides.get(0).column().type().equals(sides.get(1).column().type());
    return all(sides.stream().map(Filters::operand))
        .filter(both -> !mixed)
        .map(both -> compare(both.get(0), name, both.get(1)));
  }

  private static boolean isBinary(String name) {
    return Comparison.OPS.containsKey(name) || name.matches("<>|<=>");
  }

  private static String compare(String left, String name, String right) {
    return switch (name) {
      case "IN" -> "(%s IN (%s))".formatted(left, right);
      case "<=>" -> "(%s IS NOT DISTINCT FROM %s)".formatted(left, right);
      case "STARTS_WITH", "ENDS_WITH", "CONTAINS" -> "(%s LIKE %s)".formatted(left, right);
      default -> "(%s %s %s)".formatted(left, name, right);
    };
  }

  /** Spark tests a long IN list with a hash set, in which -0.0 does not equal 0.0. */
  private static boolean hasNoFloatZero(Comparison test) {
    return test.values().stream()
        .noneMatch(
            v -> (v instanceof Double || v instanceof Float) && ((Number) v).doubleValue() == 0);
  }

  private static UTF8String pattern(String name, UTF8String text) {
    // Latin-1 carries any bytes through a Java string unchanged.
    String escaped =
        new String(text.getBytes(), StandardCharsets.ISO_8859_1).replaceAll("[\\\\%_]", "\\\\$0");
    String pattern =
        (name.equals("STARTS_WITH") ? "" : "%") + escaped + (name.equals("ENDS_WITH") ? "" : "%");
    return UTF8String.fromBytes(pattern.getBytes(StandardCharsets.ISO_8859_1));
  }

  private static Optional<String> operand(MappedColumn mapped) {
    return mapped.mapping().operand(mapped.sql());
  }

  /** Returns all the values, or empty if any of them is absent. */
  static <T> Optional<List<T>> all(Stream<Optional<T>> parts) {
    List<Optional<T>> list = parts.toList();
    return list.stream().allMatch(Optional::isPresent)
        ? Optional.of(list.stream().map(Optional::orElseThrow).toList())
        : Optional.empty();
  }
}
