package dev.eachbatch.internal.options;

import java.util.Locale;

/** What a write does with each row. */
public enum Operation {
  INSERT,
  UPDATE,
  UPSERT,
  DELETE;

  /** Whether it assigns to rows that exist. */
  public boolean updates() {
    return this == UPDATE || this == UPSERT;
  }

  /** Whether a row that the table lacks is missing. */
  public boolean needsRow() {
    return this == UPDATE || this == DELETE;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
