package dev.eachbatch.internal.plan.range;

import java.util.Locale;

/** How a read is cut into batches. */
public enum Strategy {
  /** Key ranges. */
  INDEX,
  /** Ranges of ctid, leaf by leaf, under a snapshot. */
  PAGES,
  /** Not at all: one streamed statement, for what has neither an index nor pages. */
  SINGLE;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
