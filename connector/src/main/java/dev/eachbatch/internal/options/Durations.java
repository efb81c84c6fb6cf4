package dev.eachbatch.internal.options;

import dev.eachbatch.internal.common.Errors;
import java.time.Duration;

/**
 * Parses a duration that is an argument of a procedure or a Python call, by the rules for options.
 */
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
