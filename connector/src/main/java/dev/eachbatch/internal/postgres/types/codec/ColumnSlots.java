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

  /**
   * Gives the row that many slots of its elements, or of its keys and values. Returns the first.
   */
  int putArray(int row, int size);

  /** An array's elements; a map's keys, and then its values; or a struct's fields. */
  ColumnSlots child(int ordinal);
}
