package dev.eachbatch.internal.spark.compat;

import static dev.eachbatch.internal.spark.compat.Seqs.call;

import java.util.Map;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.spark.sql.SparkSession;

/** Starts a Spark session in this JVM. */
public final class SparkStart {
  private SparkStart() {}

  /** Returns the running session with these settings, or starts one. */
  public static SparkSession with(Map<String, String> settings) {
    Object builder = builder();
    settings.forEach((name, value) -> call(builder, "config", name, value));
    return (SparkSession) call(builder, "getOrCreate");
  }

  /**
   * Spark 4's usual builder finds this one by Scala's reflection, which takes a fifth of a short
   * command's time to start.
   */
  private static Object builder() {
    try {
      return MethodUtils.invokeStaticMethod(
          Class.forName("org.apache.spark.sql.classic.SparkSession"), "builder");
    } catch (ReflectiveOperationException spark3) {
      return SparkSession.builder();
    }
  }
}
