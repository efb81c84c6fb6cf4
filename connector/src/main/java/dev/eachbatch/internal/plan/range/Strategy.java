package dev.eachbatch.internal.plan.range;

import java.util.Locale;

/** How a read is cut into batches. */
public enum Strategy {
  /** Batches are key ranges. */
  INDEX,
  /** Batches are ranges of ctid, leaf by leaf, under a snapshot. */
  PAGES,
  /** There is one streamed statement, for a relation with neither an index nor pages of its own. */
  SINGLE;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
