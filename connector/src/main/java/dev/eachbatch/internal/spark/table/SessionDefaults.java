package dev.eachbatch.internal.spark.table;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.jdbc.Connections;
import dev.eachbatch.internal.options.Options;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.sql.SparkSession;

/** The session's default options, which Spark itself adds only for {@code format("eachbatch")}. */
public final class SessionDefaults {
  private static final String PREFIX = "spark.datasource.eachbatch.";

  private SessionDefaults() {}

  public static Options options(SparkSession spark, Map<String, ?> given) {
    Map<String, Object> all = new HashMap<>(given);
    boolean hasLogin =
        given.entrySet().stream()
            .anyMatch(
                option ->
                    option.getKey().strip().equalsIgnoreCase("url")
                        && String.valueOf(option.getValue()).matches("[^?]*@.*"));
    for (var settings = spark.conf().getAll().iterator(); settings.hasNext(); ) {
      scala.Tuple2<String, String> setting = settings.next();
      if (setting._1().startsWith(PREFIX)) {
        String name = setting._1().substring(PREFIX.length());
        if (AnyCase.matches(given.keySet(), String::strip, name).isEmpty()
            && !(hasLogin && name.matches("(?i)user|password"))) {
          all.put(name, setting._2());
        }
      }
    }
    return Connections.options(all);
  }
}
