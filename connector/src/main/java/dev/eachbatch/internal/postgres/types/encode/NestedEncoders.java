package dev.eachbatch.internal.postgres.types.encode;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DayTimeIntervalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.YearMonthIntervalType;

/**
 * Writes Spark's structs, maps, arrays and intervals into the types that PostgreSQL has for such
 * values.
 */
record NestedEncoders(TextEncoders plain) {
  private static final PgType TEXT = PgType.builtIn("text");

  /** Returns no encoder if the two types have nothing in common. */
  Optional<TextEncoder> of(DataType from, PgType to) {
    boolean nested =
        from instanceof StructType
            || from instanceof MapType
            || from instanceof ArrayType
            || from.typeName().equals("variant");
    if (to.is("json", "jsonb") && nested) {
      return json(from);
    } else if (to.is("interval")) {
      return interval(from);
    } else if (from instanceof StructType struct && to.kind() == PgType.Kind.COMPOSITE) {
      return composite(struct, to);
    } else if (from instanceof MapType map && to.name().equals("hstore")) {
      Optional<TextEncoder> value = plain.of(map.valueType(), TEXT).map(NestedEncoders::quoted);
      return plain
          .of(map.keyType(), TEXT)
          .flatMap(key -> value.map(item -> pairs(map, quoted(key), item, "=>", "NULL")));
    } else if (from instanceof ArrayType array
        && array.elementType() instanceof NumericType
        && to.name().matches("vector|halfvec")) {
      return Optional.of(list(array, Object::toString, "NULL"));
    }
    return Optional.empty();
  }

  private static Optional<TextEncoder> interval(DataType from) {
    if (from instanceof YearMonthIntervalType) {
      return Optional.of(months -> months + " months");
    }
    TextEncoder micros =
        value ->
            "P%dDT%dH%sS"
                .formatted(
                    (Long) value / Calendar.DAY_MICROS,
                    (Long) value % Calendar.DAY_MICROS / 3_600_000_000L,
                    BigDecimal.valueOf((Long) value % 3_600_000_000L, 6).toPlainString());
    return Optional.of(micros).filter(unused -> from instanceof DayTimeIntervalType);
  }

  /**
   * Each attribute gets the struct's field of that name, or NULL if there is none. A field with no
   * attribute means that there is no encoder.
   */
  private Optional<TextEncoder> composite(StructType struct, PgType to) {
    List<TextEncoder> attributes = new ArrayList<>();
    int matched = 0;
    for (PgType.Attribute attribute : to.attributes()) {
      Optional<String> name =
          AnyCase.matches(List.of(struct.fieldNames()), attribute.name()).stream().findFirst();
      Optional<TextEncoder> encoder =
          name.flatMap(field -> plain.of(struct.apply(field).dataType(), attribute.type()))
              .map(own -> field(struct, struct.fieldIndex(name.orElseThrow()), quoted(own), ""));
      matched += encoder.isPresent() ? 1 : 0;
      attributes.add(encoder.orElse(row -> ""));
    }
    return matched < struct.size()
        ? Optional.empty()
        : Optional.of(
            row ->
                attributes.stream()
                    .map(attribute -> attribute.text(row))
                    .collect(joining(",", "(", ")")));
  }

  private Optional<TextEncoder> json(DataType type) {
    if (type instanceof ArrayType array) {
      return json(array.elementType()).map(item -> list(array, item, "null"));
    } else if (type instanceof MapType map) {
      Optional<TextEncoder> item = json(map.valueType());
      return plain
          .of(map.keyType(), TEXT)
          .<TextEncoder>map(key -> value -> Json.write(key.text(value)))
          .flatMap(key -> item.map(value -> pairs(map, key, value, ":", "null")))
          .map(pairs -> value -> "{" + pairs.text(value) + "}");
    } else if (type instanceof StructType struct) {
      List<TextEncoder> fields = new ArrayList<>();
      for (StructField field : struct.fields()) {
        String name = Json.write(field.name()) + ":";
        json(field.dataType())
            .map(value -> field(struct, fields.size(), value, "null"))
            .ifPresent(value -> fields.add(row -> name + value.text(row)));
      }
      return fields.size() < struct.size()
          ? Optional.empty()
          : Optional.of(
              row -> fields.stream().map(field -> field.text(row)).collect(joining(",", "{", "}")));
    } else if (type.typeName().matches("boolean|variant") || type instanceof NumericType) {
      // JSON has no numbers for NaN and the infinities. PostgreSQL's to_json gives strings for them
      // too.
      return Optional.of(
          value ->
              value instanceof Number number && !Double.isFinite(number.doubleValue())
                  ? Json.write(value.toString())
                  : value.toString());
    }
    return Stream.of("text", "date", "timestamptz", "timestamp", "bytea", "interval")
        .flatMap(name -> plain.of(type, PgType.builtIn(name)).stream())
        .findFirst()
        .map(
            text ->
                type.typeName().startsWith("timestamp")
                    ? value ->
                        Json.write(text.text(value).replaceFirst(" ", "T").replace("+00", "+00:00"))
                    : value -> Json.write(text.text(value)));
  }

  private static TextEncoder field(
      StructType struct, int ordinal, TextEncoder encoder, String ifNull) {
    DataType type = struct.fields()[ordinal].dataType();
    return value ->
        ((InternalRow) value).isNullAt(ordinal)
            ? ifNull
            : encoder.text(((InternalRow) value).get(ordinal, type));
  }

  private static TextEncoder list(ArrayType array, TextEncoder item, String ifNull) {
    return value ->
        items((ArrayData) value, array.elementType(), item, ifNull).collect(joining(",", "[", "]"));
  }

  private static TextEncoder pairs(
      MapType map, TextEncoder key, TextEncoder item, String between, String ifNull) {
    return value -> {
      Iterator<String> keys =
          items(((MapData) value).keyArray(), map.keyType(), key, ifNull).iterator();
      return items(((MapData) value).valueArray(), map.valueType(), item, ifNull)
          .map(text -> keys.next() + between + text)
          .collect(joining(","));
    };
  }

  private static Stream<String> items(
      ArrayData values, DataType type, TextEncoder item, String ifNull) {
    return IntStream.range(0, values.numElements())
        .mapToObj(i -> values.isNullAt(i) ? ifNull : item.text(values.get(i, type)));
  }

  /** A composite and an hstore quote their parts as an array does. */
  private static TextEncoder quoted(TextEncoder plain) {
    return value -> {
      StringBuilder quoted = new StringBuilder();
      Quote.element(quoted, plain.text(value));
      return quoted.toString();
    };
  }
}
