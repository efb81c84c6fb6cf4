package dev.eachbatch.internal.postgres.types.codec;

/**
 * The decoders of values that always fit. They are one class so that the parser can inline them
 * all: a call through an interface with many implementations costs more than their work.
 */
public enum PrimitiveDecoder implements Decoder {
  BOOLEAN,
  INT,
  LONG,
  FLOAT,
  DOUBLE,
  DATE,
  BYTES,
  UNPADDED;

  @Override
  public void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row) {
    if (this == BYTES || this == UNPADDED) {
      int kept = length;
      while (this == UNPADDED && kept > 0 && bytes[at + kept - 1] == ' ') {
        kept--;
      }
      vector.putByteArray(row, bytes, at, kept);
    } else if (this == LONG || this == DOUBLE) {
      Wire.expect(length, 8);
      long value = Wire.int64(bytes, at);
      if (this == LONG) {
        vector.putLong(row, value);
      } else {
        vector.putDouble(row, Double.longBitsToDouble(value));
      }
    } else if (this == BOOLEAN) {
      Wire.expect(length, 1);
      vector.putBoolean(row, bytes[at] != 0);
    } else {
      Wire.expect(length, 4);
      int value = Wire.int32(bytes, at);
      if (this == FLOAT) {
        vector.putFloat(row, Float.intBitsToFloat(value));
      } else {
        vector.putInt(row, this == DATE ? day(value) : value);
      }
    }
  }

  private static int day(int stored) {
    return stored == Integer.MAX_VALUE
        ? Calendar.LAST_DAY
        : stored == Integer.MIN_VALUE ? Calendar.FIRST_DAY : stored + Calendar.EPOCH_DAYS;
  }
}
