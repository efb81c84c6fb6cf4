package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BinaryArithmetic;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Ceil;
import org.apache.spark.sql.catalyst.expressions.Divide;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Floor;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.Multiply;
import org.apache.spark.sql.catalyst.expressions.RoundBase;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.NumericType;

/**
 * Finds how many decimal places the operands of a statement may have before Spark rounds its
 * result. Spark keeps 38 digits, so it multiplies two columns of decimal(38,18) to only 6 places.
 */
final class Arithmetic {
  private static final int ANY = 1000;

  /** A result that has this many more places than are stored may itself be rounded. */
  private static final int SPARE_PLACES = 7;

  /** Spark gives an average this many more places than its operand. */
  private static final int AVERAGE_PLACES = 4;

  /** A floating-point column is taken to keep this many places. */
  private static final int FLOAT_PLACES = 6;

  /**
   * A column of another source cannot be checked, and is taken to have at most this many places.
   */
  private static final int TRUSTED_PLACES = 15;

  private final Derivations plan;
  private final Function<Attribute, Optional<Integer>> sampledPlaces;
  private final Map<ExprId, Integer> mostPlaces = new HashMap<>();
  private final Set<List<Object>> seen = new HashSet<>();
  private String target = "";

  Arithmetic(Derivations plan, Function<Attribute, Optional<Integer>> sampledPlaces) {
    this.sampledPlaces = sampledPlaces;
    this.plan = plan;
  }

  /** Limits the places of the operands behind values that are stored in a column. */
  void store(Attribute values, Column column) {
    target = column.name();
    PgType type = column.type();
    if (type.is("numeric")) {
      limit(values, ANY, column.typmod() < 0 ? ANY : Column.scale(column.typmod()));
    } else if (type.is("float4", "float8")) {
      decimals(values, new HashSet<>()).forEach(number -> limit(number, ANY, FLOAT_PLACES));
    }
  }

  /**
   * Limits the columns that Spark casts to fewer places, to compare or unite them with others of 38
   * digits.
   */
  void coerce() {
    for (Cast cast : plan.casts()) {
      if (cast.dataType() instanceof DecimalType to
          && cast.child().dataType() instanceof DecimalType from
          && to.scale() < from.scale()
          && to.precision() == Digits.MOST
          && cast.getTagValue(Cast.USER_SPECIFIED_CAST()).isEmpty()
          && cast.getTagValue(Cast.BY_TABLE_INSERTION()).isEmpty()) {
        passedOn(cast.child(), new HashSet<>())
            .forEach(column -> mostPlaces.merge(column.exprId(), to.scale(), Math::min));
      }
    }
  }

  /** Returns the columns that a value merely passes on, under whichever names. */
  private List<Attribute> passedOn(Expression value, Set<ExprId> visited) {
    if (!(value instanceof Attribute column)) {
      return List.of();
    }
    List<Attribute> columns = new ArrayList<>(List.of(column));
    plan.sources(column, visited).forEach(source -> columns.addAll(passedOn(source, visited)));
    return columns;
  }

  /** Returns the decimals that a value of another type is computed from. */
  private List<Expression> decimals(Expression value, Set<ExprId> visited) {
    if (value.dataType() instanceof DecimalType) {
      return List.of(value);
    }
    return plan.sources(value, visited).stream()
        .flatMap(part -> decimals(part, visited).stream())
        .toList();
  }

  /**
   * Returns the most places that a column's values may have. It is empty if all that its type holds
   * will do.
   */
  Optional<Integer> mostPlaces(ExprId column) {
    return Optional.ofNullable(mostPlaces.get(column));
  }

  /**
   * Refuses the statement if it depends on few places in a column that no scan of ours can check.
   */
  void trust(Attribute column) {
    if (mostPlaces.getOrDefault(column.exprId(), ANY) < TRUSTED_PLACES) {
      throw rounds(
          "column \"%s\", a %s,".formatted(column.name(), column.dataType().simpleString()));
    }
  }

  /**
   * Requires a value to be worked out without rounding, and to have at most so many places.
   *
   * @param kept how many places the user keeps of the final result
   */
  private void limit(Expression value, int most, int kept) {
    if (!(value.dataType() instanceof DecimalType type)) {
      return;
    }
    int places = Math.min(most, type.scale());
    List<Expression> operands = Derivations.operands(value);
    if (value instanceof Attribute column) {
      if (most < type.scale()) {
        mostPlaces.merge(column.exprId(), most, Math::min);
      }
      if (seen.add(List.of(column.exprId(), most, kept))) {
        plan.of(column).forEach(definition -> limit(definition, most, kept));
      }
    } else if (value instanceof Literal) {
      requirePlaces(value, most);
    } else if (most >= type.scale() && isMeantToRound(value, type, kept)) {
      limit(operands.get(0), ANY, Math.min(kept, type.scale()));
    } else if (value instanceof Cast cast && !(cast.child().dataType() instanceof DecimalType)) {
      requirePlaces(cast.child(), places);
    } else if (value instanceof Divide) {
      divide(operands.get(0), operands.get(1), places, kept);
    } else if (value.nodeName().equals("Average") && places < kept + AVERAGE_PLACES) {
      throw rounds("an average for column \"%s\"".formatted(target));
    } else if (value instanceof Multiply && places < kept + SPARE_PLACES) {
      multiply(operands.get(0), operands.get(1), places, kept);
    } else {
      boolean spare = places >= kept + SPARE_PLACES;
      int each =
          spare ? ANY : value instanceof BinaryArithmetic || value instanceof Cast ? places : most;
      operands.forEach(operand -> limit(operand, each, kept));
    }
  }

  /**
   * Whether a value is the user's own round or cast, or Spark's cast to the column, which rounds as
   * PostgreSQL would.
   */
  private static boolean isMeantToRound(Expression value, DecimalType type, int kept) {
    return value instanceof RoundBase
        || value instanceof Floor
        || value instanceof Ceil
        || (value instanceof Cast cast
            && (cast.getTagValue(Cast.USER_SPECIFIED_CAST()).isDefined() || type.scale() == kept));
  }

  private void multiply(Expression left, Expression right, int places, int kept) {
    int forRight =
        right.foldable()
            ? places(right)
            : left.foldable()
                ? places - places(left)
                : Math.min(
                    places(right), Math.max(places - places(left), share(left, right, places)));
    limit(left, places - forRight, kept);
    limit(right, forRight, kept);
  }

  /**
   * Returns the right operand's share of a product's places: those that it is likely to need, and
   * half of the rest.
   */
  private int share(Expression left, Expression right, int places) {
    int lead = likelyPlaces(right, new HashSet<>()) - likelyPlaces(left, new HashSet<>());
    return Math.max(0, Math.min(places, (places + lead) / 2));
  }

  private int likelyPlaces(Expression value, Set<ExprId> visited) {
    if (!(value.dataType() instanceof DecimalType type)) {
      return 0;
    } else if (value.foldable()) {
      return places(value);
    }
    Optional<Integer> sampled =
        value instanceof Attribute column ? sampledPlaces.apply(column) : Optional.empty();
    IntStream each =
        plan.sources(value, visited).stream().mapToInt(part -> likelyPlaces(part, visited));
    if (sampled.isPresent()) {
      return Math.min(type.scale(), sampled.get());
    }
    return Math.min(
        type.scale(), value instanceof Multiply ? each.sum() : each.max().orElse(type.scale()));
  }

  /**
   * Limits the operands of a quotient. To divide by 8 is to multiply by 0.125, but no number of
   * places holds a division by 3.
   */
  private void divide(Expression left, Expression right, int places, int kept) {
    // A quotient is no nearer to a tie than its divisor's digits allow. So with that many more
    // places, Spark's quotient rounds the same way as the exact one.
    int divisorDigits =
        constant(right)
            .map(BigDecimal::precision)
            .orElse(((DecimalType) right.dataType()).precision());
    if (places >= Math.min(kept + SPARE_PLACES, Math.max(kept, places(left)) + divisorDigits + 1)) {
      limit(left, ANY, kept);
      limit(right, ANY, kept);
      return;
    }
    BigDecimal divisor = constant(right).orElse(BigDecimal.ZERO);
    BigDecimal reciprocal =
        divisor.signum() == 0 ? divisor : BigDecimal.ONE.divide(divisor, MathContext.DECIMAL128);
    if (reciprocal.multiply(divisor).compareTo(BigDecimal.ONE) != 0) {
      throw rounds("a quotient for column \"%s\"".formatted(target));
    }
    limit(left, places - places(reciprocal), kept);
  }

  private void requirePlaces(Expression value, int most) {
    if (constant(value).filter(number -> places(number) > most).isPresent()) {
      throw rounds(
          "%s, on its way to column \"%s\",".formatted(constant(value).orElseThrow(), target));
    }
  }

  private static int places(Expression value) {
    return constant(value).map(Arithmetic::places).orElse(((DecimalType) value.dataType()).scale());
  }

  private static int places(BigDecimal number) {
    return Math.max(0, number.stripTrailingZeros().scale());
  }

  private static Optional<BigDecimal> constant(Expression value) {
    Object result =
        value.foldable() && value.dataType() instanceof NumericType ? value.eval(null) : null;
    return Optional.ofNullable(result)
        .filter(number -> !(number instanceof Number real) || Double.isFinite(real.doubleValue()))
        .map(number -> new BigDecimal(number.toString()));
  }

  private static EachBatchException rounds(String what) {
    return Errors.configuration(
        "Spark would round %s where PostgreSQL would not. Nothing was changed. Run the statement as a backfill, where PostgreSQL computes; or CAST its operands to narrower DECIMALs, and round() its result.",
        what);
  }
}
