package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.job.spark.SliceFrames;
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
 * A range and a Bloom filter that pass every row with one of some keys, and few others. With them a
 * MERGE skips files, and does not shuffle the whole copy.
 */
final class KeyFilter implements AutoCloseable {
  /** The Bloom filter takes a byte for each key in every task, so it is left out beyond this. */
  private static final long MOST_KEYS = 20_000_000;

  private static final double FALSE_POSITIVES = 0.02;

  private final MergeKey key;
  private final SparkSession spark;
  private final Optional<String> function;
  private final Optional<String> bounds;

  private record MightContain(BloomFilter hashes) implements UDF1<Long, Boolean> {
    @Override
    public Boolean call(Long hash) {
      return hashes.mightContainLong(hash);
    }
  }

  /** Builds the filter from about {@code count} rows, which have the key's columns. */
  KeyFilter(SparkSession spark, MergeKey key, Dataset<Row> rows, long count) {
    this.key = key;
    this.spark = spark;
    bounds = bounds(key, rows);
    String name = "eachbatch_" + UUID.randomUUID().toString().replace("-", "");
    function = count <= MOST_KEYS ? Optional.of(name) : Optional.empty();
    if (function.isPresent()) {
      Dataset<Row> hashes = rows.selectExpr(hash(SliceFrames::column) + " AS hash");
      BloomFilter filter = hashes.stat().bloomFilter("hash", count, FALSE_POSITIVES);
      spark.udf().register(name, new MightContain(filter), DataTypes.BooleanType);
    }
  }

  /** Returns " BETWEEN a AND b" for the key's first column in these rows, if it is an integer. */
  static Optional<String> bounds(MergeKey key, Dataset<Row> rows) {
    if (!key.attributes().get(0).mapping().sparkType().typeName().matches("short|integer|long")) {
      return Optional.empty();
    }
    String first = key.columns()[0];
    Row range = rows.selectExpr("min(" + first + ")", "max(" + first + ")").head();
    return Optional.of(" BETWEEN " + range.get(0) + " AND " + range.get(1));
  }

  /** Returns the condition in Spark SQL, given the SQL for the column at each position. */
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

  /** A smallint has the same hash as the int that Iceberg stores for it. */
  private String hash(IntFunction<String> column) {
    return key.places().stream().map(column::apply).collect(joining(", ", "xxhash64(", ")"));
  }
}
