package dev.eachbatch.internal.model;

/** The most digits that some numbers have before the point, and after it. */
public record Digits(int whole, int places) {
  /** The most that a decimal of Spark's has in all. */
  public static final int MOST = 38;

  public static final Digits NONE = new Digits(0, 0);

  /** Whether one decimal type holds them all. */
  public boolean fit() {
    return whole + places <= MOST;
  }

  /** The scale of a decimal of 38 digits that holds them, as near to the wanted one as can be. */
  public int scaleNear(int wanted) {
    return Math.max(places, Math.min(wanted, MOST - whole));
  }
}
