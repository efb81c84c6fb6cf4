package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import java.util.List;
import java.util.Map;

/** The one place where a name or a value becomes Spark SQL. */
final class SparkSql {
  private SparkSql() {}

  static String name(String name) {
    return "`" + name.replace("`", "``") + "`";
  }

  static String name(List<String> parts) {
    return parts.stream().map(SparkSql::name).collect(joining("."));
  }

  /** Returns a name for a message, quoted only where it must be to be pasted into SQL. */
  static String shown(List<String> parts) {
    return parts.stream()
        .map(part -> part.matches("\\w+") ? part : name(part))
        .collect(joining("."));
  }

  static String text(String value) {
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'";
  }

  static String properties(Map<String, String> properties) {
    return properties.entrySet().stream()
        .map(each -> text(each.getKey()) + " = " + text(each.getValue()))
        .collect(joining(", ", "TBLPROPERTIES (", ")"));
  }
}
