package dev.eachbatch.internal.postgres.types.nested;

import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.PrimitiveDecoder;
import dev.eachbatch.internal.postgres.types.codec.UnrepresentablePolicy;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import java.util.Optional;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** Maps hstore to a map of strings. */
public record HstoreMapping(UnrepresentablePolicy policy) implements Mapping {
  @Override
  public DataType sparkType() {
    return DataTypes.createMapType(DataTypes.StringType, DataTypes.StringType, true);
  }

  @Override
  public Optional<String> grouping(String column) {
    return Optional.empty();
  }

  /** The binary form is a count, and then the length and text of each key and its value. */
  @Override
  public Decoder decoder() {
    return (bytes, start, length, vector, row) -> {
      int size = length < 4 ? -1 : Wire.int32(bytes, start);
      if (size < 0 || size > length / 8) {
        throw Wire.malformed("an hstore has more pairs than bytes");
      }
      int first = vector.putArray(row, size);
      int at = start + 4;
      for (int i = 0; i < 2 * size; i++) {
        at =
            policy.decodeElement(
                PrimitiveDecoder.BYTES,
                bytes,
                at,
                start + length,
                vector.child(i % 2),
                first + i / 2);
      }
      Wire.expect(length, at - start);
    };
  }
}
