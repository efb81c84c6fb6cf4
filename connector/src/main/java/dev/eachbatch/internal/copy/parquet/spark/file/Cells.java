package dev.eachbatch.internal.copy.parquet.spark.file;

/**
 * Takes one of Parquet's columns, value by value, each with its repetition and definition level.
 */
interface Cells {
  /** A boolean as 0 or 1, an integer, or the bits of a float or a double. */
  void number(long bits, int repetition, int definition);

  /** The array is good only during the call. */
  void bytes(byte[] array, int from, int length, int repetition, int definition);

  void absent(int repetition, int definition);
}
