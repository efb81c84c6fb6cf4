package dev.eachbatch.internal.postgres.types;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.PgType;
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
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import dev.eachbatch.internal.postgres.types.time.DateMapping;
import dev.eachbatch.internal.postgres.types.time.TimeMapping;
import dev.eachbatch.internal.postgres.types.time.TimestampMapping;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** The mappings that customSchema may ask for in place of a column's usual one. */
record Conversions(Mappings mappings) {
  /** Returns the mapping to the wanted type, or empty if the column cannot be read as that. */
  Optional<Mapping> converted(
      PgType type, int typmod, Mapping usual, DataType wanted, UnrepresentablePolicy policy) {
    if (wanted.equals(DataTypes.StringType)
        || wanted.simpleString().matches("(var)?char\\(\\d+\\)")) {
      return Optional.of(new TextMapping(type, mappings.encoding(), policy));
    } else if (wanted instanceof DecimalType decimal && type.is("numeric")) {
      boolean same =
          wanted.equals(usual.sparkType())
              && usual instanceof NumericMapping own
              && own.fit() == NumericMapping.Fit.EXACT;
      return Optional.of(same ? usual : Mappings.decimal(decimal, policy));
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
      mapping =
          integer ? Mappings.integer(type, wanted, policy) : new WholeNumberMapping(wanted, policy);
    } else if (type.is("bool") && IntegerMapping.max(wanted) > 0) {
      mapping = new CastMapping("", "::int4", new IntegerMapping(wanted, 1, policy));
    } else if (type.is("money") && wanted instanceof DecimalType decimal) {
      mapping = new CastMapping("", "::numeric", Mappings.decimal(decimal, policy));
    } else if (number && wanted instanceof DecimalType decimal) {
      // The cast goes through text, since a float's cast to numeric keeps only 15 digits.
      mapping = new CastMapping("", "::text::numeric", Mappings.decimal(decimal, policy));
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
              mappings.encoding().unchecked() ? "::text, 'SQL_ASCII')" : "::text, 'UTF8')",
              new ByteaMapping());
    } else if ((text || type.is("timestamp", "timestamptz")) && wanted.equals(DataTypes.DateType)) {
      mapping = new CastMapping("", "::date", new DateMapping(policy.column()));
    } else if (temporal && type.is("timestamp")) {
      mapping = mappings.timestamp(wanted, policy);
    } else if (temporal && type.is("time")) {
      mapping = new TimeMapping(wanted, false, mappings.zoneOf(wanted), policy.column());
    } else if (temporal && text && wanted.equals(DataTypes.TimestampType)) {
      mapping =
          new CastMapping(
              "", "::timestamptz", new TimestampMapping(wanted, true, ZoneOffset.UTC, policy));
    } else if (temporal && (text || type.is("date", "timestamptz"))) {
      mapping = new CastMapping("", "::timestamp", mappings.timestamp(wanted, policy));
    }
    return Optional.ofNullable(mapping);
  }

  /** Maps an array of any depth, if its elements are strings or need no cast on the server. */
  private Optional<Mapping> convertedArray(
      PgType type, int typmod, DataType wanted, UnrepresentablePolicy policy) {
    int depth = 0;
    DataType inner = wanted;
    for (; inner instanceof ArrayType array; inner = array.elementType()) {
      depth++;
    }
    int dimensions = depth;
    return converted(type, typmod, mappings.element(type, typmod, policy), inner, policy)
        .filter(
            element ->
                dimensions > 0
                    && !(element instanceof CastMapping || element instanceof WholeNumberMapping))
        .map(element -> mappings.array(type, element, dimensions, policy));
  }

  /** Maps an extension's type, which is recognized by its name in any schema. */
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

  /** Maps a composite to a struct, matching each field to the attribute of the same name. */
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
              mappings.usual(attribute.type(), typmod, 1, policy),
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
}
