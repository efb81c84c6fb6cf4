package dev.eachbatch.internal.model;

/** A test of one column. LT and GT refer to the order of values, even in a descending index. */
public enum Op {
  LT,
  LE,
  /** The column equals any of the values. With no values, no row passes. */
  EQ,
  GE,
  GT,
  IS_NULL,
  NOT_NULL,
  /** Two given values are equal by the column's operators. No row is looked at. */
  SAME,
  /** Two given values differ by the column's operators. No row is looked at. */
  DIFFERENT
}
