package dev.eachbatch.internal.postgres.types.codec;

/**
 * Reserved dates and timestamps, earlier than any that PostgreSQL can store. They carry infinities
 * and timetz offsets from a read to the write that it feeds directly. No query ever sees one.
 */
public final class Markers {
  private static final int TIME_BITS = 37;
  private static final int MOST_OFFSET = 16 * 3600;
  private static final long FIRST_TIME = -7_654_321L << 40;
  private static final long LAST_TIME = FIRST_TIME + ((2L * MOST_OFFSET + 1) << TIME_BITS);

  public static final int FUTURE_DAY = Integer.MIN_VALUE + 12_345;
  public static final int PAST_DAY = FUTURE_DAY - 1;
  public static final long FUTURE_MICROS = Long.MIN_VALUE + 12_345;
  public static final long PAST_MICROS = FUTURE_MICROS - 1;

  private Markers() {}

  /** Returns the marker for a timetz, whose offset is in seconds west of Greenwich. */
  public static long time(long localMicros, int offset) {
    return FIRST_TIME + ((long) (offset + MOST_OFFSET) << TIME_BITS) + localMicros;
  }

  /**
   * Returns the instant that a plain read gives for a timetz's marker, and any other timestamp
   * unchanged.
   */
  public static long instant(long micros) {
    return isTime(micros) ? localMicros(micros) - secondsEast(micros) * 1_000_000 : micros;
  }

  public static boolean isTime(long micros) {
    return micros >= FIRST_TIME && micros < LAST_TIME;
  }

  /** The time of day that the marker of a timetz carries. */
  public static long localMicros(long marker) {
    return (marker - FIRST_TIME) & ((1L << TIME_BITS) - 1);
  }

  /** The offset that the marker of a timetz carries. */
  public static long secondsEast(long marker) {
    return MOST_OFFSET - ((marker - FIRST_TIME) >> TIME_BITS);
  }
}
