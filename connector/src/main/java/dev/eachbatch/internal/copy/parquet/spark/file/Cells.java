package dev.eachbatch.internal.copy.parquet.spark.file;

/** Receives the values of one Parquet column, each with its repetition and definition level. */
interface Cells {
  /** Receives a boolean as 0 or 1, an integer, or the bits of a float or a double. */
  void number(long bits, int repetition, int definition);

  /** Receives a binary value, whose array is valid only during the call. */
  void bytes(byte[] array, int from, int length, int repetition, int definition);

  void absent(int repetition, int definition);
}
