package dev.eachbatch.internal.postgres.types.codec;

/** Turns one non-null value, in PostgreSQL's binary form, into one slot of a vector. */
public interface Decoder {
  /**
   * Decodes one value. An implementation should allocate nothing for a valid value.
   *
   * @throws Unrepresentable before the slot is set
   */
  void decode(byte[] bytes, int at, int length, ColumnSlots vector, int row);
}
