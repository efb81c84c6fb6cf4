package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import java.util.Optional;
import java.util.UUID;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.util.sketch.BloomFilter;

/**
 * Cheap tests that every row of a copy with one of some keys passes, and few others do. With them a
 * merge skips files, and does not shuffle the whole copy.
 */
final class KeyFilter implements AutoCloseable {
  /** Each takes a byte in every task. */
  private static final long MOST_KEYS = 20_000_000;

  private static final double FALSE_POSITIVES = 0.02;

  private final MergeKey key;
  private final SparkSession spark;
  private final Optional<String> function;
  private final Optional<String> bounds;

  private record Test(BloomFilter hashes) implements UDF1<Long, Boolean> {
    @Override
    public Boolean call(Long hash) {
      return hashes.mightContainLong(hash);
    }
  }

  /** Of that many rows, which have the key's columns. */
  KeyFilter(SparkSession spark, MergeKey key, Dataset<Row> rows, long count) {
    this.key = key;
    this.spark = spark;
    bounds = bounds(key, rows);
    function =
        Optional.of("eachbatch_" + UUID.randomUUID().toString().replace("-", ""))
            .filter(name -> count <= MOST_KEYS);
    function.ifPresent(
        name ->
            spark
                .udf()
                .register(
                    name,
                    new Test(
                        rows.selectExpr(hash(SparkSql::column) + " AS hash")
                            .stat()
                            .bloomFilter("hash", count, FALSE_POSITIVES)),
                    DataTypes.BooleanType));
  }

  /**
   * The range of the key's first column in these rows, as the end of a condition; if it is an
   * integer.
   */
  static Optional<String> bounds(MergeKey key, Dataset<Row> rows) {
    return Optional.of(key.columns()[0])
        .filter(
            unused ->
                key.attributes()
                    .get(0)
                    .mapping()
                    .sparkType()
                    .typeName()
                    .matches("short|integer|long"))
        .map(first -> rows.selectExpr("min(" + first + ")", "max(" + first + ")").head())
        .map(range -> " BETWEEN " + range.get(0) + " AND " + range.get(1));
  }

  /** Spark's SQL, given that for each column by its place. */
  String sql(IntFunction<String> column) {
    return Stream.concat(
            bounds.map(range -> column.apply(key.places().get(0)) + range).stream(),
            function.map(name -> name + "(" + hash(column) + ")").stream())
        .reduce((one, other) -> one + " AND " + other)
        .orElse("true");
  }

  @Override
  public void close() {
    function.ifPresent(name -> spark.sql("DROP TEMPORARY FUNCTION " + name));
  }

  /** A smallint and the int that Iceberg keeps it as have the same. */
  private String hash(IntFunction<String> column) {
    return key.places().stream().map(column::apply).collect(joining(", ", "xxhash64(", ")"));
  }
}
