package dev.eachbatch.internal.postgres.types;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.nested.ArrayMapping;
import dev.eachbatch.internal.postgres.types.nested.HstoreMapping;
import dev.eachbatch.internal.postgres.types.nested.StructMapping;
import dev.eachbatch.internal.postgres.types.number.BooleanMapping;
import dev.eachbatch.internal.postgres.types.number.FloatMapping;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.number.NumericMapping;
import dev.eachbatch.internal.postgres.types.number.WholeNumberMapping;
import dev.eachbatch.internal.postgres.types.text.BitMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import dev.eachbatch.internal.postgres.types.time.DateMapping;
import dev.eachbatch.internal.postgres.types.time.TimeMapping;
import dev.eachbatch.internal.postgres.types.time.TimestampMapping;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * The table of types. But for timestamps and wide numbers, they are those of Spark's JDBC source.
 *
 * @param zone the driver's, in which a timestamp without a zone is read unless {@code preferNtz}
 * @param wideNumeric the value of that option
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

  /** How a column is read, if its numbers have these digits. */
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

  /** How a column is read as a type that was chosen for it before. No number is rounded to fit. */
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

  /** How a column is read as the type that customSchema asks for. */
  public Field custom(Column column, DataType wanted) {
    UnrepresentablePolicy policy = new UnrepresentablePolicy(column.name(), unrepresentableAsNull);
    PgType type = column.type();
    Mapping usual = usual(type, column.typmod(), column.dimensions(), policy);

    Optional<Mapping> mapping = converted(type, column.typmod(), usual, wanted, policy);
    Errors.refuse(
        mapping.isEmpty(),
        "customSchema asks for column \"%s\" as %s, which its type %s cannot be read as. Its usual type is %s, and any column can be a STRING.",
        column.name(),
        wanted.simpleString(),
        type.name(),
        usual.sparkType().simpleString());
    return new Field(mapping.get(), policy);
  }

  private Mapping usual(PgType type, int typmod, int dimensions, UnrepresentablePolicy policy) {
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

  private Mapping element(PgType type, int typmod, UnrepresentablePolicy policy) {
    return type.is("oid")
        ? new IntegerMapping(DataTypes.LongType, Long.MAX_VALUE, policy)
        : scalar(type, typmod, policy);
  }

  private Mapping array(
      PgType type, Mapping element, int dimensions, UnrepresentablePolicy policy) {
    if (!(element instanceof TextMapping) || type.is("text", "varchar", "bpchar", "uuid")) {
      return new ArrayMapping(element, dimensions, type.is("oid") ? "%s::int8[]" : "%s", policy);
    }
    // By way of the array's text, each element is what its output function prints. A box array is
    // the one whose text does not separate its elements by commas.
    String conversion = type.is("box") ? "%s::text[]" : "%s::text::text[]";
    return new ArrayMapping(element, dimensions, conversion, policy);
  }

  private Optional<Mapping> converted(
      PgType type, int typmod, Mapping usual, DataType wanted, UnrepresentablePolicy policy) {
    if (wanted.equals(DataTypes.StringType)
        || wanted.simpleString().matches("(var)?char\\(\\d+\\)")) {
      return Optional.of(new TextMapping(type, encoding, policy));
    } else if (wanted instanceof DecimalType decimal && type.is("numeric")) {
      boolean same =
          wanted.equals(usual.sparkType())
              && usual instanceof NumericMapping own
              && own.fit() == NumericMapping.Fit.EXACT;
      return Optional.of(same ? usual : decimal(decimal, policy));
    } else if (type.kind() == PgType.Kind.OTHER) {
      return ofExtension(type, wanted, policy);
    } else if (wanted instanceof StructType struct) {
      return struct(type, struct, policy).map(Mapping.class::cast);
    } else if (type.element() != null
        && wanted instanceof ArrayType array
        && array.elementType() instanceof StructType struct) {
      return struct(type.element(), struct, policy).map(StructMapping::inArray);
    } else if (type.element() != null) {
      return convertedArray(type.element(), typmod, wanted, policy);
    } else if (wanted.equals(usual.sparkType())) {
      return Optional.of(usual);
    }
    boolean integer = type.is("int2", "int4", "int8");
    boolean text = type.is("text", "varchar", "bpchar");
    boolean number = integer || text || type.is("numeric", "float4", "float8", "oid");
    boolean temporal =
        wanted.equals(DataTypes.TimestampType) || wanted.equals(DataTypes.TimestampNTZType);
    @Nullable Mapping mapping = null;
    if (number && IntegerMapping.max(wanted) > 0) {
      mapping = integer ? integer(type, wanted, policy) : new WholeNumberMapping(wanted, policy);
    } else if (type.is("bool") && IntegerMapping.max(wanted) > 0) {
      mapping = new CastMapping("", "::int4", new IntegerMapping(wanted, 1, policy));
    } else if (type.is("money") && wanted instanceof DecimalType decimal) {
      mapping = new CastMapping("", "::numeric", decimal(decimal, policy));
    } else if (number && wanted instanceof DecimalType decimal) {
      // By way of text, since a float's cast to numeric keeps only 15 digits.
      mapping = new CastMapping("", "::text::numeric", decimal(decimal, policy));
    } else if (number
        && (wanted.equals(DataTypes.DoubleType) || wanted.equals(DataTypes.FloatType))) {
      boolean wide = wanted.equals(DataTypes.DoubleType);
      mapping =
          new CastMapping("", wide ? "::text::float8" : "::text::float4", new FloatMapping(wide));
    } else if ((integer || text) && wanted.equals(DataTypes.BooleanType)) {
      mapping = new CastMapping("", "::text::boolean", new BooleanMapping());
    } else if (text && wanted.equals(DataTypes.BinaryType)) {
      mapping =
          new CastMapping(
              "convert_to(",
              encoding.unchecked() ? "::text, 'SQL_ASCII')" : "::text, 'UTF8')",
              new ByteaMapping());
    } else if ((text || type.is("timestamp", "timestamptz")) && wanted.equals(DataTypes.DateType)) {
      mapping = new CastMapping("", "::date", new DateMapping(policy.column()));
    } else if (temporal && type.is("timestamp")) {
      mapping = timestamp(wanted, policy);
    } else if (temporal && type.is("time")) {
      mapping = new TimeMapping(wanted, false, zoneOf(wanted), policy.column());
    } else if (temporal && text && wanted.equals(DataTypes.TimestampType)) {
      mapping =
          new CastMapping(
              "", "::timestamptz", new TimestampMapping(wanted, true, ZoneOffset.UTC, policy));
    } else if (temporal && (text || type.is("date", "timestamptz"))) {
      mapping = new CastMapping("", "::timestamp", timestamp(wanted, policy));
    }
    return Optional.ofNullable(mapping);
  }

  /** Any number of dimensions, of any element that needs no help from the server; or of strings. */
  private Optional<Mapping> convertedArray(
      PgType type, int typmod, DataType wanted, UnrepresentablePolicy policy) {
    int depth = 0;
    DataType inner = wanted;
    for (; inner instanceof ArrayType array; inner = array.elementType()) {
      depth++;
    }
    int dimensions = depth;
    return converted(type, typmod, element(type, typmod, policy), inner, policy)
        .filter(
            element ->
                dimensions > 0
                    && !(element instanceof CastMapping || element instanceof WholeNumberMapping))
        .map(element -> array(type, element, dimensions, policy));
  }

  /** An extension's type is known by its name, in whichever schema. */
  private static Optional<Mapping> ofExtension(
      PgType type, DataType wanted, UnrepresentablePolicy policy) {
    return Optional.ofNullable(
        switch (type.name() + " " + wanted.simpleString()) {
          case "vector array<float>", "halfvec array<float>" ->
              new ArrayMapping(new FloatMapping(false), 1, "%s::real[]", policy);
          case "vector array<double>", "halfvec array<double>" ->
              new ArrayMapping(new FloatMapping(true), 1, "%s::real[]::text::float8[]", policy);
          case "hstore map<string,string>" -> new HstoreMapping(policy);
          default -> null;
        });
  }

  /** Each field is the attribute of its name. */
  private Optional<StructMapping> struct(
      PgType type, StructType wanted, UnrepresentablePolicy policy) {
    StructType struct = new StructType();
    List<String> names = new ArrayList<>();
    List<Mapping> fields = new ArrayList<>();
    for (StructField field :
        type.kind() == PgType.Kind.COMPOSITE ? wanted.fields() : new StructField[0]) {
      List<PgType.Attribute> found =
          AnyCase.matches(type.attributes(), PgType.Attribute::name, field.name());
      Errors.refuse(
          found.size() != 1,
          "customSchema gives column \"%s\" a field \"%s\", which its type %s lacks. Its fields are: %s.",
          policy.column(),
          field.name(),
          type.name(),
          type.attributes().stream().map(PgType.Attribute::name).collect(joining(", ")));
      PgType.Attribute attribute = found.get(0);
      int typmod = Math.max(attribute.typmod(), attribute.type().scalar().typmod());
      Optional<Mapping> mapping =
          converted(
              attribute.type(),
              typmod,
              usual(attribute.type(), typmod, 1, policy),
              field.dataType(),
              policy);
      if (mapping.isEmpty()) {
        return Optional.empty();
      }
      struct = struct.add(field.name(), mapping.get().sparkType());
      names.add(attribute.name());
      fields.add(mapping.get());
    }
    return fields.isEmpty()
        ? Optional.empty()
        : Optional.of(new StructMapping(struct, names, fields, policy));
  }

  private static Mapping integer(PgType type, DataType wanted, UnrepresentablePolicy policy) {
    return new IntegerMapping(
        wanted, IntegerMapping.max(requireNonNull(INTEGERS.get(type.name()))), policy);
  }

  private static Mapping decimal(DecimalType wanted, UnrepresentablePolicy policy) {
    return new NumericMapping(wanted, NumericMapping.Fit.ROUNDED, policy);
  }

  private Mapping timestamp(DataType wanted, UnrepresentablePolicy policy) {
    return new TimestampMapping(wanted, false, zoneOf(wanted), policy);
  }

  private ZoneId zoneOf(DataType wanted) {
    return wanted.equals(DataTypes.TimestampNTZType) ? ZoneOffset.UTC : zone;
  }
}
