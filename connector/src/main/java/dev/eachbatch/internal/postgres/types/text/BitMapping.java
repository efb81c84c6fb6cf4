package dev.eachbatch.internal.postgres.types.text;

import dev.eachbatch.internal.postgres.types.codec.ColumnSlots;
import dev.eachbatch.internal.postgres.types.codec.Decoder;
import dev.eachbatch.internal.postgres.types.codec.Mapping;
import dev.eachbatch.internal.postgres.types.codec.Unrepresentable;
import dev.eachbatch.internal.postgres.types.codec.Wire;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/** As in Spark's JDBC source, bit(1) is a boolean, and a longer bit(n) the bytes of its digits. */
public record BitMapping(boolean single) implements Mapping {
  @Override
  public DataType sparkType() {
    return single ? DataTypes.BooleanType : DataTypes.BinaryType;
  }

  @Override
  public Decoder decoder() {
    return new Decoder() {
      private byte[] digits = new byte[0];

      @Override
      public void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row) {
        Wire.expect(Math.min(length, 4), 4);
        int bits = Wire.int32(bytes, at);
        Wire.expect(length, 4 + (Integer.toUnsignedLong(bits) + 7) / 8);
        if (single) {
          if (bits != 1) {
            throw new Unrepresentable(bits + " bits");
          }
          vector.putBoolean(row, bytes[at + 4] != 0);
          return;
        }
        digits = digits.length < bits ? new byte[bits] : digits;
        for (int i = 0; i < bits; i++) {
          digits[i] = (byte) ('0' + ((bytes[at + 4 + i / 8] >> (7 - i % 8)) & 1));
        }
        vector.putByteArray(row, digits, 0, bits);
      }
    };
  }
}
