package dev.eachbatch.internal.postgres.types.time;

import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.Markers;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import dev.eachbatch.internal.postgres.types.codec.Zone;
import java.time.ZoneId;
import org.apache.spark.sql.types.DataType;

/**
 * Maps time and timetz to a timestamp on 1970-01-01, as Spark's JDBC source does.
 *
 * @param zone the zone in which a plain time is taken to be local
 */
public record TimeMapping(DataType sparkType, boolean withTimeZone, ZoneId zone, String column)
    implements Mapping {
  @Override
  public Mapping guarded(ReadGuard guard) {
    return !withTimeZone || guard instanceof ReadGuard.Places
        ? this
        : new GuardedMapping(
            this,
            (bytes, at, vector, row) -> {
              int offset = Wire.int32(bytes, at + 8);
              if (offset == 0) {
                return false;
              } else if (guard instanceof ReadGuard.Refuses) {
                throw ReadGuard.altered(column, "a time with an offset from UTC");
              }
              vector.putLong(row, Markers.time(Wire.int64(bytes, at), offset));
              return true;
            });
  }

  @Override
  public Decoder decoder() {
    Zone offsets = Zone.of(zone);
    return (bytes, at, length, vector, row) -> {
      Wire.expect(length, withTimeZone ? 12 : 8);
      long local = Wire.int64(bytes, at);
      // A timetz carries its offset in seconds west of Greenwich.
      vector.putLong(
          row,
          withTimeZone
              ? local + Wire.int32(bytes, at + 8) * 1_000_000L
              : local - offsets.atLocal(local));
    };
  }
}
