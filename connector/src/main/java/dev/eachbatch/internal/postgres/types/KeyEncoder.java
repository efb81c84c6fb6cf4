package dev.eachbatch.internal.postgres.types;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.Zone;
import dev.eachbatch.internal.postgres.types.number.BooleanMapping;
import dev.eachbatch.internal.postgres.types.number.FloatMapping;
import dev.eachbatch.internal.postgres.types.number.IntegerMapping;
import dev.eachbatch.internal.postgres.types.number.NumericMapping;
import dev.eachbatch.internal.postgres.types.text.ByteaMapping;
import dev.eachbatch.internal.postgres.types.text.TextMapping;
import dev.eachbatch.internal.postgres.types.time.DateMapping;
import dev.eachbatch.internal.postgres.types.time.TimestampMapping;
import java.io.Serializable;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.stream.LongStream;
import org.apache.commons.collections4.ListUtils;

/**
 * Turns a Spark value into the stored values that are read as it, so that an index can find them.
 */
public record KeyEncoder(Mapping mapping) implements Serializable {
  private record Bytes(String hex) {}

  /** Returns an encoder, or empty if no index can find the values as Spark sees them. */
  public static Optional<KeyEncoder> of(Mapping mapping) {
    boolean finds =
        mapping instanceof IntegerMapping
            || mapping instanceof BooleanMapping
            || mapping instanceof FloatMapping
            || mapping instanceof ByteaMapping
            || mapping instanceof NumericMapping
            || mapping instanceof DateMapping
            || mapping instanceof TimestampMapping
            || (mapping instanceof TextMapping text && text.type().element() == null);
    return finds ? Optional.of(new KeyEncoder(mapping)) : Optional.empty();
  }

  /**
   * Whether PostgreSQL accepts every Spark value as input. For inet, say, a malformed string is an
   * error.
   */
  public boolean total() {
    return !(mapping instanceof TextMapping text)
        || ((text.encoding().utf8() || text.encoding().unchecked())
            && (text.type().is("text", "varchar", "bpchar", "name", "uuid")
                || text.type().name().equals("citext")
                || text.type().kind() == PgType.Kind.ENUM));
  }

  public LookupKey.KeyField part(KeyColumn column) {
    return new LookupKey.KeyField(
        column,
        mapping instanceof TextMapping text
                && !(column.canonical() && text.type().is("text", "varchar", "uuid"))
            ? text.bytewise(Quote.name(column.name()))
            : "",
        mapping instanceof NumericMapping numeric && numeric.fit() == NumericMapping.Fit.ROUNDED
            ? numeric.sparkType().scale()
            : LookupKey.EXACT);
  }

  /**
   * Wraps a Catalyst value so that {@code equals} agrees with Spark's join: -0.0 is 0.0, and byte
   * arrays compare by content.
   */
  public static Object identity(Object value) {
    if (value instanceof Double number) {
      return number + 0.0;
    } else if (value instanceof Float number) {
      return number + 0.0f;
    }
    return value instanceof byte[] bytes ? new Bytes(HexFormat.of().formatHex(bytes)) : value;
  }

  /**
   * Returns the stored values as text: none if the column cannot hold the value, and two for an
   * infinity's stand-in.
   */
  List<String> stored(Object identity) {
    Object value =
        identity instanceof Bytes bytes ? HexFormat.of().parseHex(bytes.hex()) : identity;
    if (mapping instanceof TextMapping text) {
      return TextMapping.string(value)
          .filter(
              string ->
                  !text.encoding().lacks(string)
                      && (!text.type().is("uuid")
                          || TextMapping.UUID_TEXT.matcher(string).matches()))
          .stream()
          .toList();
    } else if (mapping instanceof NumericMapping) {
      return mapping.literal(value).stream().toList();
    } else if (mapping instanceof DateMapping) {
      int day = (Integer) value;
      return withInfinities(
          Calendar.inRange(day) ? List.of(Calendar.date(day)) : List.of(),
          day == Calendar.FIRST_DAY,
          day == Calendar.LAST_DAY);
    } else if (mapping instanceof TimestampMapping timestamp) {
      long micros = (Long) value;
      return withInfinities(
          localTimes(timestamp, micros),
          micros == Calendar.FIRST_MICROS,
          micros == Calendar.LAST_MICROS);
    }
    return mapping.bounds("", Op.EQ, value).stream()
        .flatMap(bound -> bound.values().stream())
        .toList();
  }

  /**
   * Returns the local times that are read as an instant. Just after the clocks go forward there are
   * two: a skipped time and a real one.
   */
  private static List<String> localTimes(TimestampMapping timestamp, long micros) {
    if (!Calendar.inRange(Math.floorDiv(micros, Calendar.DAY_MICROS))) {
      return List.of();
    }
    ZoneId zone = timestamp.zone();
    long latest = Long.MAX_VALUE - Calendar.DAY_MICROS;
    return LongStream.of(Zone.offset(zone, micros), Zone.offset(zone, micros - Calendar.DAY_MICROS))
        .distinct()
        .filter(offset -> Zone.of(zone).atLocal(Math.min(micros, latest) + offset) == offset)
        .mapToObj(
            offset -> Calendar.timestamp(micros, offset, timestamp.withTimeZone() ? "+00" : ""))
        .toList();
  }

  private static List<String> withInfinities(List<String> finite, boolean first, boolean last) {
    return first || last
        ? ListUtils.union(finite, List.of(first ? "-infinity" : "infinity"))
        : finite;
  }

  /** Returns the stored keys for these Spark keys, which must be distinct and contain no null. */
  public static List<List<String>> keys(List<KeyEncoder> encoders, Collection<List<Object>> keys) {
    List<List<String>> all = new ArrayList<>();
    for (List<Object> key : keys) {
      List<List<String>> prefixes = List.of(List.of());
      for (int i = 0; i < encoders.size(); i++) {
        List<String> texts = encoders.get(i).stored(key.get(i));
        prefixes =
            prefixes.stream()
                .flatMap(
                    prefix -> texts.stream().map(text -> ListUtils.union(prefix, List.of(text))))
                .toList();
      }
      all.addAll(prefixes);
    }
    return all;
  }
}
