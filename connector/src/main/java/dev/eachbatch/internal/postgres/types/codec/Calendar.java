package dev.eachbatch.internal.postgres.types.codec;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.time.LocalDate;
import java.util.List;
import java.util.Locale;

/**
 * Converts dates and timestamps. PostgreSQL and Spark both use the proleptic Gregorian calendar,
 * but PostgreSQL counts from 2000 and Spark from 1970.
 */
public final class Calendar {
  public static final long DAY_MICROS = 86_400_000_000L;
  public static final int EPOCH_DAYS = 10_957;
  public static final long EPOCH_MICROS = EPOCH_DAYS * DAY_MICROS;

  /**
   * The stand-ins for the infinities. As in Spark's JDBC source, the last is a whole millisecond.
   */
  public static final int FIRST_DAY = (int) LocalDate.of(1, 1, 1).toEpochDay();

  public static final int LAST_DAY = (int) LocalDate.of(9999, 12, 31).toEpochDay();
  public static final long FIRST_MICROS = FIRST_DAY * DAY_MICROS;
  public static final long LAST_MICROS = (LAST_DAY + 1) * DAY_MICROS - 1000;

  /** The ends of PostgreSQL's range of dates, less a day to allow for time zones. */
  private static final long LOWEST_DAY = LocalDate.of(-4713, 11, 25).toEpochDay();

  private static final long HIGHEST_DAY = LocalDate.of(5_874_897, 12, 31).toEpochDay();

  private Calendar() {}

  public static boolean inRange(long day) {
    return day >= LOWEST_DAY && day <= HIGHEST_DAY;
  }

  public static String date(long day) {
    return format(day, "");
  }

  /**
   * Formats {@code micros} plus {@code offset} as PostgreSQL's input, with {@code zone} appended.
   */
  public static String timestamp(long micros, long offset, String zone) {
    long ofDay = Math.floorMod(micros, DAY_MICROS) + offset;
    long day = Math.floorDiv(micros, DAY_MICROS) + Math.floorDiv(ofDay, DAY_MICROS);
    return format(
        day, " " + java.time.LocalTime.ofNanoOfDay(Math.floorMod(ofDay, DAY_MICROS) * 1000) + zone);
  }

  /** Returns SQL that replaces the infinities with their stand-ins. */
  public static String clamp(String column, String first, String last) {
    return "CASE %s WHEN '-infinity' THEN %s WHEN 'infinity' THEN %s ELSE %s END"
        .formatted(column, Quote.text(first), Quote.text(last), column);
  }

  /**
   * Returns the ranges of finite values at or beyond the stand-ins, which Spark sorts differently
   * from the index.
   */
  public static List<List<ColumnConstraint>> beyond(String name, String first, String last) {
    return List.of(
        List.of(
            ColumnConstraint.of(name, Op.GT, "-infinity"), ColumnConstraint.of(name, Op.LE, first)),
        List.of(
            ColumnConstraint.of(name, Op.GE, last), ColumnConstraint.of(name, Op.LT, "infinity")));
  }

  private static String format(long day, String time) {
    LocalDate date = LocalDate.ofEpochDay(day);
    int year = date.getYear();
    if (year > 0 && year < 10_000) {
      return date + time;
    }
    return String.format(
        Locale.ROOT,
        "%04d-%02d-%02d%s%s",
        year > 0 ? year : 1 - year,
        date.getMonthValue(),
        date.getDayOfMonth(),
        time,
        year > 0 ? "" : " BC");
  }
}
