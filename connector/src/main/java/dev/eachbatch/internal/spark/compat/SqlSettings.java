package dev.eachbatch.internal.spark.compat;

import java.util.function.Supplier;
import org.apache.spark.sql.internal.SQLConf;

/** The settings of this thread's Spark session, on the driver or in a task. */
public final class SqlSettings {
  private SqlSettings() {}

  public static String get(String name) {
    return SQLConf.get().getConfString(name);
  }

  /** A round trip through java.sql's dates would move the days that the Julian calendar lacks. */
  public static <T> T withJavaTime(Supplier<T> work) {
    SQLConf settings = new SQLConf();
    settings.setConfString("spark.sql.datetime.java8API.enabled", "true");
    return SQLConf.withExistingConf(settings, work::get);
  }
}
