package dev.eachbatch.internal.postgres.types;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.nested.ArrayMapping;
import dev.eachbatch.internal.postgres.types.number.BooleanMapping;
import dev.eachbatch.internal.postgres.types.number.FloatMapping;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.number.NumericMapping;
import dev.eachbatch.internal.postgres.types.text.BitMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import dev.eachbatch.internal.postgres.types.time.DateMapping;
import dev.eachbatch.internal.postgres.types.time.TimeMapping;
import dev.eachbatch.internal.postgres.types.time.TimestampMapping;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;

/**
 * The table of types. Except for timestamps and wide numerics, the Spark types are those of Spark's
 * JDBC source.
 *
 * @param zone the driver's time zone, in which a {@code timestamp} is read unless {@code preferNtz}
 * @param wideNumeric the value of the option wideNumeric
 */
public record Mappings(
    Encoding encoding,
    ZoneId zone,
    boolean preferNtz,
    String wideNumeric,
    boolean unrepresentableAsNull) {
  private static final Map<String, DataType> INTEGERS =
      Map.of(
          "int2", DataTypes.ShortType, "int4", DataTypes.IntegerType, "int8", DataTypes.LongType);

  /** Whether the column is read as a decimal that may not hold all the numbers that it allows. */
  public boolean needsDigits(Column column) {
    UnrepresentablePolicy policy = new UnrepresentablePolicy(column.name(), false);
    return scalar(column.type().scalar(), column.typmod(), policy) instanceof NumericMapping numeric
        && numeric.fit() == NumericMapping.Fit.CHECKED;
  }

  /** Returns the field for a column. A wide numeric gets a decimal that holds these digits. */
  public Field field(Column column, Digits digits) {
    UnrepresentablePolicy policy = new UnrepresentablePolicy(column.name(), unrepresentableAsNull);
    PgType type = column.type();
    if (scalar(type.scalar(), column.typmod(), policy) instanceof NumericMapping numeric) {
      Mapping number = numeric.holding(digits, column.typmod());
      return new Field(
          type.element() == null
              ? number
              : array(type.element(), number, column.dimensions(), policy),
          policy);
    }
    return new Field(usual(type, column.typmod(), column.dimensions(), policy), policy);
  }

  /**
   * Returns the field for a column whose type a copy or a stream chose earlier. No number is
   * rounded to fit.
   */
  public Field chosen(Column column, DataType type) {
    DataType inner = type;
    while (inner instanceof ArrayType array) {
      inner = array.elementType();
    }
    if (!type.equals(DataTypes.StringType)) {
      return field(
          column,
          inner instanceof DecimalType decimal && decimal.precision() == Digits.MOST
              ? new Digits(Digits.MOST - decimal.scale(), decimal.scale())
              : Digits.NONE);
    }
    return custom(column, type);
  }

  /** Returns the field for a column as the type that customSchema asks for. */
  public Field custom(Column column, DataType wanted) {
    UnrepresentablePolicy policy = new UnrepresentablePolicy(column.name(), unrepresentableAsNull);
    PgType type = column.type();
    Mapping usual = usual(type, column.typmod(), column.dimensions(), policy);

    Optional<Mapping> mapping =
        new Conversions(this).converted(type, column.typmod(), usual, wanted, policy);
    Errors.refuse(
        mapping.isEmpty(),
        "customSchema asks for column \"%s\" as %s, which its type %s cannot be read as. Its usual type is %s, and any column can be a STRING.",
        column.name(),
        wanted.simpleString(),
        type.name(),
        usual.sparkType().simpleString());
    return new Field(mapping.get(), policy);
  }

  Mapping usual(PgType type, int typmod, int dimensions, UnrepresentablePolicy policy) {
    return type.element() == null
        ? scalar(type, typmod, policy)
        : array(type.element(), element(type.element(), typmod, policy), dimensions, policy);
  }

  private Mapping numeric(PgType type, int typmod, UnrepresentablePolicy policy) {
    NumericMapping decimal =
        NumericMapping.of(typmod, wideNumeric.equals("scale") ? 18 : 0, policy);
    return wideNumeric.equals("string") && decimal.fit() != NumericMapping.Fit.EXACT
        ? new TextMapping(type, encoding, policy)
        : decimal;
  }

  private Mapping scalar(PgType type, int typmod, UnrepresentablePolicy policy) {
    DataType local = preferNtz ? DataTypes.TimestampNTZType : DataTypes.TimestampType;
    return switch (type.kind() == PgType.Kind.BUILT_IN ? type.name() : "") {
      case "bool" -> new BooleanMapping();
      case "int2", "int4", "int8" ->
          integer(type, requireNonNull(INTEGERS.get(type.name())), policy);
      case "oid" ->
          new CastMapping(
              "", "::int8::numeric", decimal(DataTypes.createDecimalType(20, 0), policy));
      case "float4" -> new FloatMapping(false);
      case "float8" -> new FloatMapping(true);
      case "numeric" -> numeric(type, typmod, policy);
      case "bytea" -> new ByteaMapping();
      case "bit" -> new BitMapping(typmod == 1);
      case "date" -> new DateMapping(policy.column());
      case "timestamp" -> timestamp(local, policy);
      case "timestamptz" ->
          new TimestampMapping(DataTypes.TimestampType, true, ZoneOffset.UTC, policy);
      case "time" -> new TimeMapping(local, false, zoneOf(local), policy.column());
      case "timetz" ->
          new TimeMapping(DataTypes.TimestampType, true, ZoneOffset.UTC, policy.column());
      default -> new TextMapping(type, encoding, policy);
    };
  }

  Mapping element(PgType type, int typmod, UnrepresentablePolicy policy) {
    return type.is("oid")
        ? new IntegerMapping(DataTypes.LongType, Long.MAX_VALUE, policy)
        : scalar(type, typmod, policy);
  }

  Mapping array(PgType type, Mapping element, int dimensions, UnrepresentablePolicy policy) {
    if (!(element instanceof TextMapping) || type.is("text", "varchar", "bpchar", "uuid")) {
      return new ArrayMapping(element, dimensions, type.is("oid") ? "%s::int8[]" : "%s", policy);
    }
    // Casting the array to text and back gives each element as its output function prints it. That
    // fails only for box, whose array text does not use commas.
    String conversion = type.is("box") ? "%s::text[]" : "%s::text::text[]";
    return new ArrayMapping(element, dimensions, conversion, policy);
  }

  static Mapping integer(PgType type, DataType wanted, UnrepresentablePolicy policy) {
    return new IntegerMapping(
        wanted, IntegerMapping.max(requireNonNull(INTEGERS.get(type.name()))), policy);
  }

  static Mapping decimal(DecimalType wanted, UnrepresentablePolicy policy) {
    return new NumericMapping(wanted, NumericMapping.Fit.ROUNDED, policy);
  }

  Mapping timestamp(DataType wanted, UnrepresentablePolicy policy) {
    return new TimestampMapping(wanted, false, zoneOf(wanted), policy);
  }

  ZoneId zoneOf(DataType wanted) {
    return wanted.equals(DataTypes.TimestampNTZType) ? ZoneOffset.UTC : zone;
  }
}
