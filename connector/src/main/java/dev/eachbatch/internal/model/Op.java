package dev.eachbatch.internal.model;

/** A test of one column. The comparisons are in the order of values, not of the index. */
public enum Op {
  LT,
  LE,
  /** Equal to any of the values; to none, if there are none. */
  EQ,
  GE,
  GT,
  IS_NULL,
  NOT_NULL,
  /** The two values are equal as the column compares them. Tests no row. */
  SAME,
  /** The two values differ as the column compares them. Tests no row. */
  DIFFERENT
}
