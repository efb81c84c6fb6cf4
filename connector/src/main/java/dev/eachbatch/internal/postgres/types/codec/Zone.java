package dev.eachbatch.internal.postgres.types.codec;

import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.zone.ZoneOffsetTransition;
import java.time.zone.ZoneRules;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * A table of a time zone's offsets, in microseconds. As in Spark's JDBC source, a local time that
 * the clocks skip is moved on by the length of the gap, and a repeated one is taken at its second
 * occurrence.
 */
public final class Zone {
  private static final long TABLE_END = LocalDate.of(2200, 1, 1).toEpochDay() * Calendar.DAY_MICROS;

  /** A zone's rules repeat with the calendar, every 400 years. */
  private static final long CYCLE = 146_097 * Calendar.DAY_MICROS;

  private static final Map<ZoneId, Zone> ZONES = new ConcurrentHashMap<>();

  /** From the local time {@code starts[i]} on, the offset is {@code offsets[i + 1]}. */
  private final long[] starts;

  private final long[] offsets;

  public static Zone of(ZoneId zone) {
    return ZONES.computeIfAbsent(zone, Zone::new);
  }

  private Zone(ZoneId zone) {

    ZoneRules rules = zone.getRules();
    List<ZoneOffsetTransition> changes =
        Stream.iterate(
                rules.nextTransition(Instant.MIN),
                change ->
                    change != null
                        && change
                            .getInstant()
                            .isBefore(instant(TABLE_END + CYCLE + Calendar.DAY_MICROS)),
                change -> rules.nextTransition(change.getInstant()))
            .toList();
    starts =
        changes.stream()
            .mapToLong(
                change -> change.toEpochSecond() * 1_000_000 + micros(change.getOffsetAfter()))
            .toArray();
    offsets =
        LongStream.concat(
                LongStream.of(offset(zone, Long.MIN_VALUE)),
                changes.stream().mapToLong(change -> micros(change.getOffsetAfter())))
            .toArray();
  }

  public long atLocal(long local) {
    int found =
        Arrays.binarySearch(
            starts, local < TABLE_END ? local : TABLE_END + (local - TABLE_END) % CYCLE);
    return offsets[found >= 0 ? found + 1 : -found - 1];
  }

  public static long offset(ZoneId zone, long micros) {
    // On Java 17 a fixed offset would make new rules at each call.
    return micros(
        zone instanceof ZoneOffset fixed ? fixed : zone.getRules().getOffset(instant(micros)));
  }

  /**
   * Whether the instant is far enough from any clock change that local times around it are in the
   * order of their instants.
   */
  public static boolean steady(ZoneId zone, long micros) {
    Instant instant = instant(micros);
    ZoneRules rules = zone.getRules();
    return Stream.of(
            rules.previousTransition(instant.plusSeconds(1)), rules.nextTransition(instant))
        .filter(Objects::nonNull)
        .allMatch(
            change ->
                Duration.between(change.getInstant(), instant)
                        .abs()
                        .compareTo(change.getDuration().abs().multipliedBy(2))
                    > 0);
  }

  private static Instant instant(long micros) {
    return Instant.ofEpochSecond(Math.floorDiv(micros, 1_000_000));
  }

  private static long micros(ZoneOffset offset) {
    return offset.getTotalSeconds() * 1_000_000L;
  }
}
