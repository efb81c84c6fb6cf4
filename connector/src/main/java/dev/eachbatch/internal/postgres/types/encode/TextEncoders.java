package dev.eachbatch.internal.postgres.types.encode;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import dev.eachbatch.internal.postgres.types.codec.Markers;
import dev.eachbatch.internal.postgres.types.codec.Zone;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import java.io.Serializable;
import java.math.BigDecimal;
import java.time.LocalTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.unsafe.types.UTF8String;
import org.jspecify.annotations.Nullable;

/**
 * Says which Spark types go into which PostgreSQL types, and encodes their values as text. Every
 * type of {@link Mappings} can be written back.
 *
 * @param zone the time zone in which an instant becomes a local time or a date, and those become an
 *     instant
 * @param stripsNul whether a NUL character is dropped from a string, and is no error
 */
public record TextEncoders(ZoneId zone, boolean stripsNul) implements Serializable {
  private static final long HOUR_MICROS = 3_600_000_000L;

  /** The PostgreSQL type that holds each Spark type unchanged, by the name of Spark's type. */
  private static final Map<String, String> OWN_TYPES =
      Map.ofEntries(
          Map.entry("boolean", "bool"),
          Map.entry("byte", "int2"),
          Map.entry("short", "int2"),
          Map.entry("integer", "int4"),
          Map.entry("long", "int8"),
          Map.entry("float", "float4"),
          Map.entry("double", "float8"),
          Map.entry("decimal", "numeric"),
          Map.entry("date", "date"),
          Map.entry("timestamp", "timestamptz"),
          Map.entry("timestamp_ntz", "timestamp"));

  /** Returns no encoder if values of that type have no plain meaning in such a column. */
  public Optional<ColumnEncoder> column(DataType from, PgType to) {
    return of(from, to).map(text -> new ColumnEncoder(from, text, binary(from, to).orElse(null)));
  }

  Optional<TextEncoder> of(DataType from, PgType to) {
    if (from.equals(DataTypes.NullType) || from instanceof org.apache.spark.sql.types.StringType) {
      return Optional.of(stripsNul ? TextEncoders::withoutNul : TextEncoders::string);
    } else if (from instanceof ArrayType array && to.element() != null) {
      boolean nested = array.elementType() instanceof ArrayType;
      char delimiter = to.element().is("box") ? ';' : ',';
      return of(array.elementType(), nested ? to : to.element())
          .map(element -> array(element, array.elementType(), nested, delimiter));
    }
    return Optional.ofNullable(scalar(from, to))
        .map(encoder -> isTemporal(from) ? withMarkers(encoder, to) : encoder)
        .or(() -> new NestedEncoders(this).of(from, to));
  }

  /**
   * Returns the type to send a value as, for PostgreSQL to convert as it does for JDBC. It is empty
   * if the value is sent as the column's own type. Money is sent as numeric, since its own text
   * would be parsed by lc_monetary.
   */
  public Optional<PgType> via(DataType from, PgType to) {
    if (from instanceof ArrayType array) {
      return to.element() == null
          ? Optional.empty()
          : via(array.elementType(), array.elementType() instanceof ArrayType ? to : to.element())
              .map(type -> type.element() == null ? type.inArray() : type);
    }
    String own = OWN_TYPES.getOrDefault(from.typeName().replaceFirst("\\(.*", ""), "");
    boolean whole =
        to.is("int2", "int4", "int8")
            && (own.startsWith("float")
                || (from instanceof DecimalType decimal && decimal.scale() > 0));
    if (from instanceof NumericType && to.is("money")) {
      return Optional.of(PgType.builtIn("numeric"));
    }
    if (from.equals(DataTypes.TimestampType) && to.is("date")) {
      // The instant is sent as a local time, so that its day is that of our zone and not of the
      // session's.
      return Optional.of(PgType.builtIn("timestamp"));
    }
    boolean castable =
        to.is("text", "varchar", "bpchar")
            || (own.matches("date|timestamp.*") && to.is("date", "timestamp", "timestamptz"));
    return Optional.of(own)
        .filter(name -> !name.isEmpty() && (whole || (castable && scalar(from, to) == null)))
        .map(PgType::builtIn);
  }

  /** Returns an encoder that stores the same as {@link #of}, if there is a binary one. */
  Optional<BinaryEncoder> binary(DataType from, PgType to) {
    return new BinaryEncoders(zone)
        .of(from, to)
        .filter(unused -> !(stripsNul && from.equals(DataTypes.StringType)));
  }

  private static boolean isTemporal(DataType type) {
    return type.typeName().matches("date|timestamp|timestamp_ntz");
  }

  /**
   * Returns the text of what a read gives for -infinity and infinity, if values of that type can be
   * those.
   */
  public List<String> standIns(DataType from, PgType to) {
    if (from instanceof ArrayType array && to.element() != null) {
      return standIns(
          array.elementType(), array.elementType() instanceof ArrayType ? to : to.element());
    } else if (!isTemporal(from) || !to.is("date", "timestamp", "timestamptz")) {
      return List.of();
    }
    TextEncoder encoder = of(from, via(from, to).orElse(to)).orElseThrow();
    return from.equals(DataTypes.DateType)
        ? List.of(encoder.text(Calendar.FIRST_DAY), encoder.text(Calendar.LAST_DAY))
        : List.of(encoder.text(Calendar.FIRST_MICROS), encoder.text(Calendar.LAST_MICROS));
  }

  private @Nullable TextEncoder scalar(DataType from, PgType to) {
    boolean floating = from.equals(DataTypes.FloatType) || from.equals(DataTypes.DoubleType);
    boolean exact =
        to.is(
            "int2", "int4", "int8", "oid", "numeric", "float4", "float8", "money", "text",
            "varchar");
    if (IntegerMapping.max(from) > 0 && exact) {
      return Object::toString;
    } else if (from instanceof DecimalType && exact) {
      // Trailing zeros are dropped. A declared scale pads the value again, while a bare numeric
      // would keep the zeros, and an integer would refuse them.
      boolean strip = !to.is("text", "varchar");
      return value -> {
        BigDecimal number = ((Decimal) value).toJavaBigDecimal();
        return (strip ? number.stripTrailingZeros() : number).toPlainString();
      };
    } else if (floating && to.is("float8")) {
      return value -> Double.toString(((Number) value).doubleValue());
    } else if ((floating && to.is("float4", "numeric", "money"))
        || (from.equals(DataTypes.BooleanType) && to.is("bool"))) {
      return Object::toString;
    } else if (from.equals(DataTypes.BooleanType) && to.is("bit")) {
      return value -> (Boolean) value ? "1" : "0";
    } else if (from.equals(DataTypes.BinaryType) && to.is("bytea")) {
      return value -> ByteaMapping.hex((byte[]) value);
    } else if (from.equals(DataTypes.BinaryType) && to.is("bit", "varbit")) {
      return value -> string(UTF8String.fromBytes((byte[]) value));
    } else if (from.equals(DataTypes.DateType) && to.is("date", "timestamp")) {
      return value -> Calendar.date((Integer) value);
    } else if (from.equals(DataTypes.DateType) && to.is("timestamptz")) {
      return value -> instant(Math.multiplyExact((long) (Integer) value, Calendar.DAY_MICROS));
    } else if (from.equals(DataTypes.TimestampNTZType) && to.is("timestamptz")) {
      return value -> instant((Long) value);
    } else if (from.equals(DataTypes.TimestampType) && to.is("timestamptz")) {
      return value -> Calendar.timestamp((Long) value, 0, "+00");
    } else if (from.equals(DataTypes.TimestampType) && to.is("timetz")) {
      return value -> timeWithZone((Long) value);
    } else if (from.equals(DataTypes.TimestampType) || from.equals(DataTypes.TimestampNTZType)) {
      return local(from.equals(DataTypes.TimestampType) ? zone : ZoneOffset.UTC, to);
    }
    return null;
  }

  private String instant(long local) {
    return Calendar.timestamp(local, -Zone.of(zone).atLocal(local), "+00");
  }

  private static @Nullable TextEncoder local(ZoneId zone, PgType to) {
    if (to.is("timestamp")) {
      return value -> Calendar.timestamp((Long) value, Zone.offset(zone, (Long) value), "");
    }
    return to.is("time") ? value -> time((Long) value + Zone.offset(zone, (Long) value)) : null;
  }

  /**
   * Writes a time in UTC, or at an offset that brings it into the day, so that it reads back as the
   * same instant.
   */
  private static String timeWithZone(long micros) {
    long offset = micros < 0 ? 15 : micros > Calendar.DAY_MICROS ? -15 : 0;
    return time(micros + offset * HOUR_MICROS) + (offset < 0 ? "" : "+") + offset;
  }

  static String time(long micros) {
    if (micros < 0 || micros > Calendar.DAY_MICROS) {
      throw new IllegalArgumentException(
          "a timestamp that is not on 1970-01-01, and so is no time of day");
    }
    return micros == Calendar.DAY_MICROS
        ? "24:00"
        : LocalTime.ofNanoOfDay(micros * 1000).toString();
  }

  private static String withoutNul(Object value) {
    return string(((UTF8String) value).replace(UTF8String.fromString("\0"), UTF8String.EMPTY_UTF8));
  }

  static String string(Object value) {
    String text = value.toString();
    if (text.indexOf(0) >= 0) {
      throw new IllegalArgumentException(
          "a NUL character, which PostgreSQL's text cannot hold (onNul=strip drops it)");
    } else if (text.indexOf(0xFFFD) >= 0
        && !Arrays.equals(text.getBytes(UTF_8), ((UTF8String) value).getBytes())) {
      throw new IllegalArgumentException("bytes that are not UTF-8");
    }
    return text;
  }

  private static TextEncoder array(
      TextEncoder element, DataType type, boolean nested, char delimiter) {
    return value -> {
      ArrayData values = (ArrayData) value;
      StringBuilder text = new StringBuilder("{");
      for (int i = 0; i < values.numElements(); i++) {
        String item = values.isNullAt(i) ? null : element.text(values.get(i, type));
        if (i > 0) {
          text.append(delimiter);
        }
        if (!nested) {
          Quote.element(text, item);
        } else if (item == null || item.equals("{}")) {
          throw new IllegalArgumentException(
              "a null or empty array inside an array, which PostgreSQL cannot hold");
        } else {
          text.append(item);
        }
      }
      return text.append('}').toString();
    };
  }

  /**
   * Wraps an encoder so that it turns a scan's {@link Markers} back into their values. Only a
   * timetz can keep a time's offset.
   */
  private static TextEncoder withMarkers(TextEncoder plain, PgType to) {
    boolean keepsOffset = to.is("timetz");
    return value -> {
      if (value instanceof Integer day && (day == Markers.FUTURE_DAY || day == Markers.PAST_DAY)) {
        return day == Markers.FUTURE_DAY ? "infinity" : "-infinity";
      } else if (!(value instanceof Long micros)) {
        return plain.text(value);
      } else if (micros == Markers.FUTURE_MICROS || micros == Markers.PAST_MICROS) {
        return micros == Markers.FUTURE_MICROS ? "infinity" : "-infinity";
      } else {
        return keepsOffset && Markers.isTime(micros)
            ? markedTime(micros)
            : plain.text(Markers.instant(micros));
      }
    };
  }

  private static String markedTime(long marker) {
    long east = Markers.secondsEast(marker);
    return time(Markers.localMicros(marker))
        + (east < 0 ? "-" : "+")
        + time(Math.abs(east) * 1_000_000);
  }
}
