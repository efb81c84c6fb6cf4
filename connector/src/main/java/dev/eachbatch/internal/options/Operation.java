package dev.eachbatch.internal.options;

import java.util.Locale;

/** What a write does with each row. */
public enum Operation {
  INSERT,
  UPDATE,
  UPSERT,
  DELETE;

  /** Whether this operation assigns to existing rows. */
  public boolean updates() {
    return this == UPDATE || this == UPSERT;
  }

  /** Whether this operation needs a row with the key to exist already. */
  public boolean needsRow() {
    return this == UPDATE || this == DELETE;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
