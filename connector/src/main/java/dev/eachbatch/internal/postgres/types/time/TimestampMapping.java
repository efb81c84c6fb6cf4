package dev.eachbatch.internal.postgres.types.time;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.InexactBounds;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.Markers;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import dev.eachbatch.internal.postgres.types.codec.Zone;
import java.time.ZoneId;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * Maps timestamptz to an instant, and timestamp to timestamp_ntz or to an instant in some zone.
 *
 * @param zone the zone in which stored values are local times; UTC for timestamptz and
 *     timestamp_ntz
 */
public record TimestampMapping(
    DataType sparkType, boolean withTimeZone, ZoneId zone, UnrepresentablePolicy policy)
    implements Mapping {

  @Override
  public Decoder decoder() {
    Zone offsets = Zone.of(zone);
    // PostgreSQL's range of timestamps ends 30 years after Spark's.
    long highest = Long.MAX_VALUE - Calendar.EPOCH_MICROS + Zone.offset(zone, Long.MAX_VALUE);
    return (bytes, at, length, vector, row) -> {
      Wire.expect(length, 8);
      long stored = Wire.int64(bytes, at);
      if (stored == Long.MAX_VALUE || stored == Long.MIN_VALUE) {
        vector.putLong(row, stored > 0 ? Calendar.LAST_MICROS : Calendar.FIRST_MICROS);
      } else if (stored > highest) {
        throw new Unrepresentable(Calendar.timestamp(stored, Calendar.EPOCH_MICROS, ""));
      } else {
        long local =
            Math.min(stored, Long.MAX_VALUE - Calendar.EPOCH_MICROS) + Calendar.EPOCH_MICROS;
        vector.putLong(row, stored + (Calendar.EPOCH_MICROS - offsets.atLocal(local)));
      }
    };
  }

  @Override
  public Mapping guarded(ReadGuard guard) {
    return guard instanceof ReadGuard.Places
        ? this
        : new GuardedMapping(
            this,
            (bytes, at, vector, row) -> {
              long stored = Wire.int64(bytes, at);
              if (stored != Long.MAX_VALUE && stored != Long.MIN_VALUE) {
                requireRealTime(
                    stored,
                    guard instanceof ReadGuard.Refuses refuses
                            && sparkType.equals(DataTypes.TimestampNTZType)
                        ? refuses.instantsIn()
                        : zone);
                return false;
              } else if (guard instanceof ReadGuard.Refuses) {
                throw ReadGuard.altered(policy.column(), stored > 0 ? "infinity" : "-infinity");
              }
              vector.putLong(row, stored > 0 ? Markers.FUTURE_MICROS : Markers.PAST_MICROS);
              return true;
            });
  }

  /** Refuses a local time that the clocks skip, which would be read as a later one. */
  private void requireRealTime(long stored, ZoneId in) {
    if (!withTimeZone
        && !in.getRules().isFixedOffset()
        && stored < Long.MAX_VALUE - Calendar.EPOCH_MICROS - Calendar.DAY_MICROS) {
      long local = stored + Calendar.EPOCH_MICROS;
      long offset = Zone.of(in).atLocal(local);
      if (Zone.offset(in, local - offset) != offset) {
        throw ReadGuard.altered(
            policy.column(),
            Calendar.timestamp(local, 0, "") + ", a time that the clocks of " + in + " skip");
      }
    }
  }

  @Override
  public Optional<String> nullness(String column) {
    return policy.asNull() ? operand(column) : Optional.of(column);
  }

  @Override
  public Optional<String> operand(String column) {
    String fits =
        "%s <= %s OR %s = 'infinity'".formatted(column, Quote.text(text(Long.MAX_VALUE)), column);
    String clamped =
        Calendar.clamp(column, text(Calendar.FIRST_MICROS), text(Calendar.LAST_MICROS));
    return Optional.of(policy.guard(column, fits, clamped, sparkType));
  }

  /**
   * Gives no literal near a clock change, where local times are not in the order of their instants.
   */
  @Override
  public Optional<String> literal(Object value) {
    return Optional.of((Long) value)
        .filter(micros -> Calendar.inRange(Math.floorDiv(micros, Calendar.DAY_MICROS)))
        .filter(micros -> Zone.steady(zone, micros))
        .map(micros -> Quote.text(text(micros)) + (withTimeZone ? "::timestamptz" : "::timestamp"));
  }

  @Override
  public boolean comparesWithColumns() {
    return fixed();
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    long micros = (Long) value;
    if (micros <= Calendar.FIRST_MICROS || micros >= Calendar.LAST_MICROS) {
      return List.of();
    } else if (Zone.steady(zone, micros)) {
      return List.of(ColumnConstraint.of(name, op, text(micros)));
    }
    return InexactBounds.bounds(
        name,
        op,
        Calendar.timestamp(micros, -Calendar.DAY_MICROS, ""),
        Calendar.timestamp(micros, Calendar.DAY_MICROS, ""));
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return fixed()
        ? Optional.of(
            Calendar.beyond(column.name(), text(Calendar.FIRST_MICROS), text(Calendar.LAST_MICROS)))
        : Optional.empty();
  }

  private boolean fixed() {
    return zone.getRules().isFixedOffset();
  }

  /** The stored value that Spark sees as this instant. */
  private String text(long micros) {
    return Calendar.timestamp(micros, Zone.offset(zone, micros), withTimeZone ? "+00" : "");
  }
}
