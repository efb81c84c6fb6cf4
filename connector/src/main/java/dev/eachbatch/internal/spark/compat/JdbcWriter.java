package dev.eachbatch.internal.spark.compat;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.catalyst.util.CaseInsensitiveMap;
import org.apache.spark.sql.execution.datasources.jdbc.JdbcUtils;
import org.apache.spark.sql.jdbc.JdbcDialects;
import org.apache.spark.sql.types.DataType;

/** Tells what Spark's own JDBC writer would do, in this version of Spark. */
public final class JdbcWriter {
  private JdbcWriter() {}

  /** Returns the type of the column that the JDBC writer would create, if it knows one. */
  public static Optional<String> columnType(DataType type) {
    try {
      return Optional.of(
          JdbcUtils.getJdbcType(type, JdbcDialects.get("jdbc:postgresql:"))
              .databaseTypeDefinition());
    } catch (IllegalArgumentException unknown) {
      return Optional.empty();
    }
  }

  /** Returns the options of a V1 write, in the letter case that they were given in. */
  public static Map<String, String> options(scala.collection.immutable.Map<String, String> given) {
    Map<String, String> options = new HashMap<>();
    for (var all =
            (given instanceof CaseInsensitiveMap<String> map ? map.originalMap() : given)
                .iterator();
        all.hasNext(); ) {
      scala.Tuple2<String, String> option = all.next();
      options.put(option._1(), option._2());
    }
    // Spark adds this option for partitionBy(), which the JDBC writer ignores.
    options.remove("__partition_columns");
    return options;
  }
}
