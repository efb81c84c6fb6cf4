package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.aggregate.AggregateFunc;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.Avg;
import org.apache.spark.sql.connector.expressions.aggregate.Count;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.aggregate.Max;
import org.apache.spark.sql.connector.expressions.aggregate.Min;
import org.apache.spark.sql.connector.expressions.aggregate.Sum;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;

/**
 * An aggregation of each batch, which Spark then merges.
 *
 * @param outputs the groups, then the functions
 */
public record Aggregates(List<ResultColumn> outputs, int groups, Aggregation aggregation) {

  /**
   * One column of the result.
   *
   * @param most for a sum that may outgrow what Spark takes: the largest part to send; else empty
   */
  public record ResultColumn(String sql, Field field, List<MappedColumn> inputs, String most) {}

  /** Empty unless all of it gives exactly what Spark would. */
  public static Optional<Aggregates> of(Aggregation aggregation, Relation relation) {
    Stream<Optional<ResultColumn>> groups =
        Arrays.stream(aggregation.groupByExpressions())
            .map(group -> relation.mapped(group).flatMap(Aggregates::group));
    Stream<Optional<ResultColumn>> functions =
        Arrays.stream(aggregation.aggregateExpressions()).map(f -> output(f, relation));
    return Filters.all(Stream.concat(groups, functions))
        .filter(outputs -> !outputs.isEmpty())
        .map(
            outputs ->
                new Aggregates(outputs, aggregation.groupByExpressions().length, aggregation));
  }

  /**
   * Whether it has an average that Spark would rewrite into a sum that overflows: on its own, Spark
   * averages bigints in a double.
   */
  public static boolean averagesLongs(Aggregation aggregation, Relation relation) {
    return Arrays.stream(aggregation.aggregateExpressions())
        .flatMap(
            f -> f instanceof Avg avg ? relation.mapped(avg.column()).stream() : Stream.empty())
        .anyMatch(a -> a.mapping().sparkType().equals(DataTypes.LongType));
  }

  public List<MappedColumn> inputs() {
    return outputs.stream().flatMap(output -> output.inputs().stream()).distinct().toList();
  }

  /** Whether it only asks which values occur. */
  public boolean distinct() {
    return groups == outputs.size();
  }

  /** The one column of which it asks only the min or the max, if it is so. */
  public Optional<MappedColumn> extremesOf() {
    boolean extremes =
        groups == 0
            && Arrays.stream(aggregation.aggregateExpressions())
                .allMatch(f -> f instanceof Min || f instanceof Max);
    return extremes && inputs().size() == 1 ? Optional.of(inputs().get(0)) : Optional.empty();
  }

  public Select select(List<String> filters) {
    Map<Integer, String> pieces = new HashMap<>();
    IntStream.range(0, outputs.size())
        .filter(i -> !outputs.get(i).most().isEmpty())
        .forEach(i -> pieces.put(i, outputs.get(i).most()));
    return new Select(
        outputs.stream().map(ResultColumn::sql).toList(), filters, groups, pieces, false);
  }

  private static Optional<ResultColumn> group(MappedColumn a) {
    return a.mapping()
        .grouping(a.sql())
        .map(sql -> new ResultColumn(sql, a.field(), List.of(a), ""));
  }

  private static Optional<ResultColumn> output(AggregateFunc function, Relation relation) {
    String name = function.toString();
    if (function instanceof CountStar) {
      return Optional.of(new ResultColumn("count(*)", Field.ofLong(name), List.of(), ""));
    }
    return Arrays.stream(function.children())
        .findFirst()
        .flatMap(relation::mapped)
        .flatMap(a -> output(function, a));
  }

  private static Optional<ResultColumn> output(AggregateFunc function, MappedColumn mapped) {
    Mapping mapping = mapped.mapping();
    List<MappedColumn> inputs = List.of(mapped);
    if (function instanceof Min || function instanceof Max) {
      return mapping
          .extreme(mapped.sql(), function instanceof Max)
          .map(sql -> new ResultColumn(sql, mapped.field(), inputs, ""));
    } else if (function instanceof Count count && !count.isDistinct()) {
      return mapping
          .nullness(mapped.sql())
          .map(
              sql ->
                  new ResultColumn(
                      "count(" + sql + ")", Field.ofLong(function.toString()), inputs, ""));
    } else if (function instanceof Sum sum && !sum.isDistinct()) {
      return mapping.operand(mapped.sql()).flatMap(sql -> sum(sql, mapped, function.toString()));
    }
    return Optional.empty();
  }

  /** Not of floats, whose sum depends on the order of its terms. */
  private static Optional<ResultColumn> sum(String operand, MappedColumn mapped, String name) {
    DataType type = mapped.mapping().sparkType();
    List<MappedColumn> inputs = List.of(mapped);
    if (type instanceof DecimalType decimal) {
      String most =
          new BigDecimal(
                  BigInteger.TEN.pow(decimal.precision()).subtract(BigInteger.ONE), decimal.scale())
              .toPlainString();
      return Optional.of(
          new ResultColumn("sum(" + operand + ")", mapped.field(), inputs, most + "::numeric"));
    } else if (type.equals(DataTypes.LongType)) {
      return Optional.of(
          new ResultColumn(
              "sum(" + operand + "::int8)", Field.ofLong(name), inputs, Long.MAX_VALUE + "::int8"));
    }
    return Set.of(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType).contains(type)
        ? Optional.of(
            new ResultColumn("sum(" + operand + "::int4)", Field.ofLong(name), inputs, ""))
        : Optional.empty();
  }
}
