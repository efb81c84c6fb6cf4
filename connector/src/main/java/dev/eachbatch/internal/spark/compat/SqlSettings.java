package dev.eachbatch.internal.spark.compat;

import java.time.ZoneId;
import java.util.function.Supplier;
import org.apache.spark.sql.catalyst.util.DateTimeUtils;
import org.apache.spark.sql.internal.SQLConf;

/** Reads the SQL settings of this thread's Spark session, on the driver or in a task. */
public final class SqlSettings {
  private SqlSettings() {}

  public static String get(String name) {
    return SQLConf.get().getConfString(name);
  }

  /** Returns the session time zone, in which Spark shows an instant. */
  public static ZoneId zone() {
    return DateTimeUtils.getZoneId(SQLConf.get().sessionLocalTimeZone());
  }

  /**
   * Runs work with java.time values, as java.sql's shift the days that the Julian calendar lacks.
   */
  public static <T> T withJavaTime(Supplier<T> work) {
    SQLConf settings = new SQLConf();
    settings.setConfString("spark.sql.datetime.java8API.enabled", "true");
    return SQLConf.withExistingConf(settings, work::get);
  }
}
