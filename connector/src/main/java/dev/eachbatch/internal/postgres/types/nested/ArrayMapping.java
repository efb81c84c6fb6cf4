package dev.eachbatch.internal.postgres.types.nested;

import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.GuardedMapping;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * Maps an array of a fixed number of dimensions. PostgreSQL does not enforce that number, so each
 * value is checked. Lower bounds are dropped.
 *
 * @param conversion a format that casts the column to an array of what the element's mapping
 *     decodes
 */
public record ArrayMapping(
    Mapping element, int dimensions, String conversion, UnrepresentablePolicy policy)
    implements Mapping {

  @Override
  public DataType sparkType() {
    DataType type = element.sparkType();
    for (int i = 0; i < dimensions; i++) {
      type = DataTypes.createArrayType(type, true);
    }
    return type;
  }

  @Override
  public String select(String column) {
    return conversion.replace("%s", column);
  }

  @Override
  public Optional<String> nullness(String column) {
    return policy.asNull() ? Optional.empty() : Optional.of(column);
  }

  @Override
  public Optional<String> grouping(String column) {
    return Optional.empty();
  }

  @Override
  public Mapping guarded(ReadGuard guard) {
    Mapping inner = new ArrayMapping(element.guarded(guard), dimensions, conversion, policy);
    return guard instanceof ReadGuard.Places || guard.equals(new ReadGuard.Marks(true))
        ? inner
        : new GuardedMapping(
            inner,
            (bytes, at, vector, row) -> {
              for (int i = 0; i < Wire.int32(bytes, at); i++) {
                if (Wire.int32(bytes, at + ArrayDecoder.HEADER + 8 * i + 4) != 1) {
                  throw ReadGuard.altered(
                      policy.column(), "an array whose first subscript is not 1");
                }
              }
              return false;
            });
  }

  @Override
  public Decoder decoder() {
    return new ArrayDecoder(element.decoder(), dimensions, policy);
  }

  private record ArrayDecoder(Decoder element, int dimensions, UnrepresentablePolicy policy)
      implements Decoder {
    /**
     * The header has the number of dimensions, a flag and the element type. A length and a lower
     * bound follow for each dimension.
     */
    private static final int HEADER = 12;

    @Override
    public void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row) {
      Wire.expect(Math.min(length, HEADER), HEADER);
      int actual = Wire.int32(bytes, at);
      if (actual == 0) {
        vector.putArray(row, 0);
      } else if (actual != dimensions) {
        throw new Unrepresentable(
            "an array of " + actual + (actual == 1 ? " dimension" : " dimensions"));
      } else {
        Wire.expect(Math.min(length, HEADER + 8 * actual), HEADER + 8L * actual);
        int sizes = at + HEADER;
        Wire.expect(
            length,
            fill(bytes, sizes, dimensions, sizes + 8 * actual, at + length, vector, row) - at);
      }
    }

    /** Reads an array of {@code depth} dimensions at {@code start}, and returns its end. */
    private int fill(
        byte[] bytes, int sizes, int depth, int start, int end, ColumnSlots vector, int row) {
      int size = Wire.int32(bytes, sizes);
      if (size < 0 || size > (end - start) / 4) {
        throw Wire.malformed("an array has more elements than bytes");
      }
      ColumnSlots elements = vector.child(0);
      int first = vector.putArray(row, size);
      int at = start;
      for (int i = first; i < first + size; i++) {
        at =
            depth > 1
                ? fill(bytes, sizes + 8, depth - 1, at, end, elements, i)
                : policy.decodeElement(element, bytes, at, end, elements, i);
      }
      return at;
    }
  }
}
