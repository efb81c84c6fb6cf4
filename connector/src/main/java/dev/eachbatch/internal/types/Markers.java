package dev.eachbatch.internal.types;

import dev.eachbatch.internal.model.PgType;

/**
 * Dates and timestamps from before PostgreSQL's first. Between a read and the write that it feeds,
 * they carry the values that Spark's types lack. No query ever sees one.
 */
final class Markers {
  private static final int TIME_BITS = 37;
  private static final int MOST_OFFSET = 16 * 3600;
  private static final long FIRST_TIME = -7_654_321L << 40;
  private static final long LAST_TIME = FIRST_TIME + ((2L * MOST_OFFSET + 1) << TIME_BITS);

  static final int FUTURE_DAY = Integer.MIN_VALUE + 12_345;
  static final int PAST_DAY = FUTURE_DAY - 1;
  static final long FUTURE_MICROS = Long.MIN_VALUE + 12_345;
  static final long PAST_MICROS = FUTURE_MICROS - 1;

  private Markers() {}

  /** A timetz, whose offset is in seconds west of Greenwich. */
  static long time(long localMicros, int offset) {
    return FIRST_TIME + ((long) (offset + MOST_OFFSET) << TIME_BITS) + localMicros;
  }

  /** An encoder that gives a marker's own text. Only a timetz can keep a time's offset. */
  static TextEncoder reading(TextEncoder plain, PgType to) {
    boolean keepsOffset = to.is("timetz");
    return value -> {
      if (value instanceof Integer day && (day == FUTURE_DAY || day == PAST_DAY)) {
        return day == FUTURE_DAY ? "infinity" : "-infinity";
      } else if (!(value instanceof Long micros)) {
        return plain.text(value);
      } else if (micros == FUTURE_MICROS || micros == PAST_MICROS) {
        return micros == FUTURE_MICROS ? "infinity" : "-infinity";
      } else {
        return keepsOffset && isTime(micros)
            ? timeText(micros - FIRST_TIME)
            : plain.text(instant(micros));
      }
    };
  }

  /** The timestamp itself; or, for the marker of a timetz, the instant that a plain read gives. */
  static long instant(long micros) {
    long packed = micros - FIRST_TIME;
    return isTime(micros)
        ? (packed & ((1L << TIME_BITS) - 1)) + ((packed >> TIME_BITS) - MOST_OFFSET) * 1_000_000
        : micros;
  }

  private static boolean isTime(long micros) {
    return micros >= FIRST_TIME && micros < LAST_TIME;
  }

  private static String timeText(long packed) {
    long east = MOST_OFFSET - (packed >> TIME_BITS);
    return TextEncoders.time(packed & ((1L << TIME_BITS) - 1))
        + (east < 0 ? "-" : "+")
        + TextEncoders.time(Math.abs(east) * 1_000_000);
  }
}
