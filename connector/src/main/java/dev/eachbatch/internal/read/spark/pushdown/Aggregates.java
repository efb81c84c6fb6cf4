package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.Expression;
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
 * An aggregation that PostgreSQL computes for each batch, and whose results Spark then merges.
 *
 * @param outputs the grouping columns, followed by the aggregate functions
 */
public record Aggregates(List<ResultColumn> outputs, int groups, Aggregation aggregation) {
  /**
   * One column of the result.
   *
   * @param largestPiece for a sum that may outgrow its Spark type, SQL for the largest value to
   *     send in one row
   */
  public record ResultColumn(
      String sql, Field field, List<MappedColumn> inputs, Optional<String> largestPiece) {
    ResultColumn(String sql, Field field, MappedColumn... inputs) {
      this(sql, field, List.of(inputs), Optional.empty());
    }

    ResultColumn inPiecesOf(String largest) {
      return new ResultColumn(sql, field, inputs, Optional.of(largest));
    }
  }

  /** Translates an aggregation, unless some part of it would not give exactly Spark's answer. */
  public static Optional<Aggregates> of(Aggregation aggregation, Relation relation) {
    Expression[] groups = aggregation.groupByExpressions();
    Stream<Optional<ResultColumn>> outputs =
        Stream.concat(
            Stream.of(groups).map(group -> relation.mapped(group).flatMap(Aggregates::group)),
            Stream.of(aggregation.aggregateExpressions()).map(f -> function(f, relation)));
    return Filters.all(outputs)
        .filter(all -> !all.isEmpty())
        .map(all -> new Aggregates(all, groups.length, aggregation));
  }

  /**
   * Returns whether a bigint is averaged. Spark does that in a double, but for pushdown it rewrites
   * the average as a sum, which could overflow.
   */
  public static boolean averagesLongs(Aggregation aggregation, Relation relation) {
    return Stream.of(aggregation.aggregateExpressions())
        .flatMap(
            f -> f instanceof Avg avg ? relation.mapped(avg.column()).stream() : Stream.empty())
        .anyMatch(column -> column.mapping().sparkType().equals(DataTypes.LongType));
  }

  public List<MappedColumn> inputs() {
    return outputs.stream().flatMap(output -> output.inputs().stream()).distinct().toList();
  }

  /** Returns whether this is a SELECT DISTINCT, which arrives as groups with no functions. */
  public boolean distinct() {
    return groups == outputs.size();
  }

  /** Returns the column, if the aggregation asks only for the min or the max of one column. */
  public Optional<MappedColumn> extremesOf() {
    boolean extremes =
        Stream.of(aggregation.aggregateExpressions())
            .allMatch(f -> f instanceof Min || f instanceof Max);
    return inputs().stream()
        .findFirst()
        .filter(only -> extremes && groups == 0 && inputs().size() == 1);
  }

  public Select select(List<String> filters) {
    List<String> items = new ArrayList<>();
    Map<Integer, String> pieces = new HashMap<>();
    for (ResultColumn output : outputs) {
      output.largestPiece().ifPresent(largest -> pieces.put(items.size(), largest));
      items.add(output.sql());
    }
    return new Select(items, filters, groups, pieces, false);
  }

  private static Optional<ResultColumn> group(MappedColumn input) {
    return input
        .mapping()
        .grouping(input.sql())
        .map(sql -> new ResultColumn(sql, input.field(), input));
  }

  private static Optional<ResultColumn> function(AggregateFunc function, Relation relation) {
    if (function instanceof CountStar) {
      return Optional.of(new ResultColumn("count(*)", Field.ofLong(function.toString())));
    }
    Optional<MappedColumn> input =
        Stream.of(function.children()).findFirst().flatMap(relation::mapped);
    return input.flatMap(column -> function(function, column));
  }

  private static Optional<ResultColumn> function(AggregateFunc function, MappedColumn input) {
    Mapping mapping = input.mapping();
    Field bigint = Field.ofLong(function.toString());
    if (function instanceof Min || function instanceof Max) {
      Optional<String> extreme = mapping.extreme(input.sql(), function instanceof Max);
      return extreme.map(sql -> new ResultColumn(sql, input.field(), input));
    } else if (function instanceof Count count && !count.isDistinct()) {
      Optional<String> counted = mapping.nullness(input.sql());
      return counted.map(sql -> new ResultColumn("count(" + sql + ")", bigint, input));
    } else if (function instanceof Sum sum && !sum.isDistinct()) {
      return mapping.operand(input.sql()).flatMap(sql -> sum(sql, input, bigint));
    }
    return Optional.empty();
  }

  /** Floats are never summed here, since their sum depends on the order of its terms. */
  private static Optional<ResultColumn> sum(String operand, MappedColumn input, Field bigint) {
    DataType type = input.mapping().sparkType();
    if (type instanceof DecimalType decimal) {
      BigInteger nines = BigInteger.TEN.pow(decimal.precision()).subtract(BigInteger.ONE);
      String largest = new BigDecimal(nines, decimal.scale()).toPlainString() + "::numeric";
      ResultColumn sum = new ResultColumn("sum(" + operand + ")", input.field(), input);
      return Optional.of(sum.inPiecesOf(largest));
    } else if (type.equals(DataTypes.LongType)) {
      ResultColumn sum = new ResultColumn("sum(" + operand + "::int8)", bigint, input);
      return Optional.of(sum.inPiecesOf(Long.MAX_VALUE + "::int8"));
    }
    return Set.of(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType).contains(type)
        ? Optional.of(new ResultColumn("sum(" + operand + "::int4)", bigint, input))
        : Optional.empty();
  }
}
