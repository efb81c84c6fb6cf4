package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.InexactBounds;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import java.math.BigDecimal;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;

/** Maps numeric to a decimal. */
public record NumericMapping(DecimalType sparkType, Fit fit, UnrepresentablePolicy policy)
    implements Mapping {

  public enum Fit {
    /** The decimal holds every number that the column can. */
    EXACT,
    /** Further fraction digits are rounded, half away from zero. */
    ROUNDED,
    /** Further fraction digits make a value unrepresentable. */
    CHECKED
  }

  /**
   * Returns the mapping that Spark's JDBC source has for a numeric with this modifier. Past 38
   * digits, it gives up decimal places for whole digits, down to {@code leastPlaces}.
   */
  public static NumericMapping of(int typmod, int leastPlaces, UnrepresentablePolicy policy) {
    if (typmod < 0) {
      return new NumericMapping(DataTypes.createDecimalType(38, 18), Fit.CHECKED, policy);
    }
    // From PostgreSQL 15, the scale may be negative or exceed the precision.
    int declaredScale = Column.scale(typmod);
    int whole = Math.max(0, ((typmod - 4) >> 16) - declaredScale);
    int scale = Math.max(0, declaredScale);
    return whole + scale <= 38
        ? new NumericMapping(DataTypes.createDecimalType(whole + scale, scale), Fit.EXACT, policy)
        : new NumericMapping(
            DataTypes.createDecimalType(38, Math.max(Math.min(scale, leastPlaces), 38 - whole)),
            Fit.CHECKED,
            policy);
  }

  /**
   * Returns a mapping whose decimal holds numbers of these digits, with the declared places (up to
   * 18) where there is room. Returns this mapping if it holds them already, or if no decimal can.
   */
  public NumericMapping holding(Digits digits, int typmod) {
    int scale = sparkType.scale();
    if (fit != Fit.CHECKED || !digits.fit() || digits.scaleNear(scale) == scale) {
      return this;
    }
    int wanted = typmod < 0 ? 18 : Math.max(0, Math.min(18, Column.scale(typmod)));
    return new NumericMapping(
        DataTypes.createDecimalType(Digits.MOST, digits.scaleNear(wanted)), fit, policy);
  }

  @Override
  public Mapping guarded(ReadGuard guard) {
    return guard instanceof ReadGuard.Places places && places.most() < sparkType.scale()
        ? new GuardedMapping(this, refuseOver(places.most()))
        : this;
  }

  @Override
  public Decoder decoder() {
    return new NumericDecoder(sparkType.precision(), sparkType.scale(), fit == Fit.ROUNDED);
  }

  @Override
  public Optional<String> nullness(String column) {
    return policy.asNull() ? operand(column) : Optional.of(column);
  }

  @Override
  public Optional<String> operand(String column) {
    if (fit == Fit.EXACT) {
      return Optional.of(policy.guard(column, column + " <> 'NaN'", column, sparkType));
    }
    // NaN and the infinities are above any number.
    String rounded = "round(%s, %d)".formatted(column, sparkType.scale());
    String fits = "abs(%s) < 1e%d".formatted(rounded, sparkType.precision() - sparkType.scale());
    return Optional.of(
        policy.guard(
            column,
            fit == Fit.ROUNDED ? fits : fits + " AND " + rounded + " = " + column,
            rounded,
            sparkType));
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(((Decimal) value).toJavaBigDecimal().toPlainString());
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    BigDecimal number = ((Decimal) value).toJavaBigDecimal();
    if (fit != Fit.ROUNDED) {
      return List.of(ColumnConstraint.of(name, op, number.toPlainString()));
    }
    BigDecimal step = BigDecimal.ONE.movePointLeft(sparkType.scale());
    return InexactBounds.bounds(
        name, op, number.subtract(step).toPlainString(), number.add(step).toPlainString());
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return fit == Fit.EXACT
        ? Optional.of(List.of(List.of(ColumnConstraint.of(column.name(), Op.EQ, "NaN"))))
        : Optional.empty();
  }

  private GuardedMapping.Step refuseOver(int places) {
    String column = policy.column();
    return (bytes, at, vector, row) -> {
      if (NumericDecoder.places(bytes, at) > places) {
        throw Errors.data(
            "column \"%s\" holds a number with over %d places, so Spark's arithmetic would round what this statement stores. Run it as a backfill, where PostgreSQL computes, or CAST the columns to one narrower DECIMAL.",
            column, places);
      }
      return false;
    };
  }
}
