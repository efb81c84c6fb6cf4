package dev.eachbatch.internal.spark.compat;

import static java.util.stream.Collectors.toSet;

import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.SparkEnv;

/** Reads the settings that Spark was started with, which no SET and no query can change. */
public final class StartupSettings {
  private StartupSettings() {}

  /**
   * Returns each passwordCommand among them, on the driver or an executor; none if Spark is not
   * running.
   */
  public static Set<String> passwordCommands() {
    return Stream.ofNullable(SparkEnv.get())
        .flatMap(spark -> Stream.of(spark.conf().getAll()))
        .filter(
            setting ->
                setting
                    ._1()
                    .matches(
                        "(?i)spark\\.(datasource\\.eachbatch|sql\\.catalog\\.[^.]+)\\.\\s*passwordCommand\\s*"))
        .map(setting -> setting._2().strip())
        .collect(toSet());
  }
}
