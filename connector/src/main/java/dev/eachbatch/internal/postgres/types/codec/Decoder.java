package dev.eachbatch.internal.postgres.types.codec;

/** Turns one non-null value, in PostgreSQL's binary form, into one slot of a vector. */
public interface Decoder {
  /**
   * Allocates nothing, for values that are in order.
   *
   * @throws Unrepresentable before it has set the slot
   */
  void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row);
}
