package dev.eachbatch.internal.model;

/** The most digits that a set of numbers has before the decimal point, and after it. */
public record Digits(int whole, int places) {
  /** The greatest precision of Spark's decimal type. */
  public static final int MOST = 38;

  public static final Digits NONE = new Digits(0, 0);

  /** Whether one Spark decimal type holds all the numbers. */
  public boolean fit() {
    return whole + places <= MOST;
  }

  /**
   * Returns the scale nearest to the wanted one at which a decimal of 38 digits holds all the
   * numbers.
   */
  public int scaleNear(int wanted) {
    return Math.max(places, Math.min(wanted, MOST - whole));
  }
}
