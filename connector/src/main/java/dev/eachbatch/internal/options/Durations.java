package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.Errors;
import java.time.Duration;

/** Reads a duration that comes as an argument, from SQL or Python, as an option's is read. */
public final class Durations {
  private Durations() {}

  public static Duration parse(String name, String text) {
    try {
      return Values.duration(text.strip());
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("%s is \"%s\": %s.", name, text, e.getMessage());
    }
  }
}
