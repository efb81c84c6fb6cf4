package dev.eachbatch.internal.postgres.types.number;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * Maps smallint, integer and bigint to any of Spark's integer types.
 *
 * @param storedMax the largest value of the PostgreSQL type
 */
public record IntegerMapping(DataType sparkType, long storedMax, UnrepresentablePolicy policy)
    implements Mapping {

  /** Returns the largest value of a Spark integer type, and 0 for any other type. */
  public static long max(DataType type) {
    return Map.<DataType, Long>of(
            DataTypes.ByteType, (long) Byte.MAX_VALUE,
            DataTypes.ShortType, (long) Short.MAX_VALUE,
            DataTypes.IntegerType, (long) Integer.MAX_VALUE,
            DataTypes.LongType, Long.MAX_VALUE)
        .getOrDefault(type, 0L);
  }

  @Override
  public Decoder decoder() {
    long max = max(sparkType);
    if (max == storedMax && max >= Integer.MAX_VALUE) {
      return max == Long.MAX_VALUE ? PrimitiveDecoder.LONG : PrimitiveDecoder.INT;
    } else if (max == Long.MAX_VALUE) {
      return (bytes, at, length, vector, row) ->
          vector.putLong(row, read(bytes, at, length, Long.MAX_VALUE));
    } else if (max == Integer.MAX_VALUE) {
      return (bytes, at, length, vector, row) ->
          vector.putInt(row, (int) read(bytes, at, length, Integer.MAX_VALUE));
    } else if (max == Short.MAX_VALUE) {
      return (bytes, at, length, vector, row) ->
          vector.putShort(row, (short) read(bytes, at, length, max));
    }
    return (bytes, at, length, vector, row) ->
        vector.putByte(row, (byte) read(bytes, at, length, max));
  }

  @Override
  public Optional<String> nullness(String column) {
    return policy.asNull() ? operand(column) : Optional.of(column);
  }

  @Override
  public Optional<String> operand(String column) {
    long max = max(sparkType);
    return Optional.of(
        storedMax <= max ? column : policy.guard(column, within(column, max), column, sparkType));
  }

  static String within(String column, long max) {
    return "%s BETWEEN %d AND %d".formatted(column, -max - 1, max);
  }

  @Override
  public Optional<String> literal(Object value) {
    return Optional.of(value.toString());
  }

  @Override
  public List<ColumnConstraint> bounds(String name, Op op, Object value) {
    long number = ((Number) value).longValue();
    return number <= storedMax && number >= -storedMax - 1
        ? List.of(ColumnConstraint.of(name, op, value.toString()))
        : List.of();
  }

  @Override
  public Optional<List<List<ColumnConstraint>>> misplaced(KeyColumn column) {
    return storedMax <= max(sparkType) ? Optional.of(List.of()) : Optional.empty();
  }

  private static long read(byte[] bytes, int at, int length, long max) {
    long value;
    if (length == 8) {
      value = Wire.int64(bytes, at);
    } else if (length == 4) {
      value = Wire.int32(bytes, at);
    } else {
      Wire.expect(length, 2);
      value = Wire.int16(bytes, at);
    }
    if (value > max || value < -max - 1) {
      throw new Unrepresentable(Long.toString(value));
    }
    return value;
  }
}
