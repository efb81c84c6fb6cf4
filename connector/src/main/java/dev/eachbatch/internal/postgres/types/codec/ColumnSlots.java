package dev.eachbatch.internal.postgres.types.codec;

import org.apache.spark.sql.types.DataType;

/** One column of a chunk, with a slot for each row, that decoders fill. */
public interface ColumnSlots {
  DataType dataType();

  void putNull(int row);

  void putBoolean(int row, boolean value);

  void putByte(int row, byte value);

  void putShort(int row, short value);

  void putInt(int row, int value);

  void putLong(int row, long value);

  void putFloat(int row, float value);

  void putDouble(int row, double value);

  void putByteArray(int row, byte[] bytes, int at, int length);

  /** Reserves slots for a row's array elements or map entries, and returns the first. */
  int putArray(int row, int size);

  /**
   * Returns the slots of an array's elements, a map's keys (0) or values (1), or a struct's field.
   */
  ColumnSlots child(int ordinal);
}
