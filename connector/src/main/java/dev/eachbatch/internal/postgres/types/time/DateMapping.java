package dev.eachbatch.internal.postgres.types.time;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.Markers;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Maps date. The infinities become 0001-01-01 and 9999-12-31. */
public record DateMapping(String column) implements Mapping {
  private static final String FIRST = Calendar.date(Calendar.FIRST_DAY);
  private static final String LAST = Calendar.date(Calendar.LAST_DAY);

  @Override
  public DataType sparkType() {
    return DataTypes.DateType;
  }

  @Override
  public Decoder decoder() {
    return PrimitiveDecoder.DATE;
  }

  @Override
  public Mapping guarded(ReadGuard guard) {
    return guard instanceof ReadGuard.Places
        ? this
        : new GuardedMapping(
            this,
            (bytes, at, vector, row) -> {
              int stored = Wire.int32(bytes, at);
              if (stored != Integer.MAX_VALUE && stored != Integer.MIN_VALUE) {
                return false;
              } else if (guard instanceof ReadGuard.Refuses) {
                throw ReadGuard.altered(column, stored > 0 ? "infinity" : "-infinity");
              }
              vector.putInt(row, stored > 0 ? Markers.FUTURE_DAY : Markers.PAST_DAY);
              return true;
            });
  }

  @Override
  public Optional<String> operand(String column) {
    return Optional.of(Calendar.clamp(column, FIRST, LAST));
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of((Integer) value)
        .filter(Calendar::inRange)
        .map(day -> Quote.text(Calendar.date(day)) + "::date");
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    int day = (Integer) value;
    return day > Calendar.FIRST_DAY && day < Calendar.LAST_DAY
        ? List.of(ColumnConstraint.of(name, op, Calendar.date(day)))
        : List.of();
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return Optional.of(Calendar.beyond(column.name(), FIRST, LAST));
  }
}
