package dev.eachbatch.benchmarks;

import static java.util.Objects.requireNonNull;

import java.sql.SQLException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** What every suite works with. */
record Bench(SparkSession spark, Tables tables, Chart chart) {
  static final long ROWS = Long.getLong("rows", 5_000_000);
  static final int RUNS = Integer.getInteger("runs", 5);

  private static final String BEST_JDBC = "JDBC, 8 partitions, binary";

  static SparkSession startSpark() {
    return SparkSession.builder()
        .master("local[2]")
        .appName("benchmark")
        .config(Lakes.settings())
        .getOrCreate();
  }

  /** No option but the URL and the table. */
  Map<String, String> plain(String table) {
    return Map.of("url", tables.url(), "dbtable", table);
  }

  /**
   * The three ways in which people set Spark's JDBC source up, by name, from slowest to fastest.
   */
  Map<String, Map<String, String>> jdbcSetUps(String table, String column) throws SQLException {
    Map<String, String> partitioned =
        with(
            plain(table),
            Map.of(
                "partitionColumn",
                column,
                "lowerBound",
                tables.value("SELECT min(%s) FROM %s".formatted(column, table)),
                "upperBound",
                tables.value("SELECT max(%s) FROM %s".formatted(column, table)),
                "numPartitions",
                "8",
                "fetchsize",
                "10000"));
    Map<String, Map<String, String>> all = new LinkedHashMap<>();
    all.put("JDBC, no options", plain(table));
    all.put("JDBC, 8 partitions", partitioned);
    all.put(BEST_JDBC, with(partitioned, Map.of("prepareThreshold", "-1")));
    return all;
  }

  Map<String, String> bestJdbc(String table, String column) throws SQLException {
    return requireNonNull(jdbcSetUps(table, column).get(BEST_JDBC));
  }

  Dataset<Row> read(String format, Map<String, String> options) {
    return spark.read().format(format).options(options).load();
  }

  /** Makes Spark produce every value of every row. */
  static void consume(Dataset<?> rows) {
    rows.write().format("noop").mode("overwrite").save();
  }

  static Map<String, String> with(Map<String, String> options, Map<String, String> more) {
    Map<String, String> all = new HashMap<>(options);
    all.putAll(more);
    return all;
  }
}
