package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructType;

/** Compares rows in Spark by a hash of their values. */
final class Hashes {
  private Hashes() {}

  /** Returns Spark SQL for the hash of a row whose columns are named by position. */
  static String of(StructType columns) {
    return IntStream.range(0, columns.size())
        .mapToObj(i -> of(SliceFrames.column(i), columns.fields()[i].dataType()))
        .collect(joining(", ", "xxhash64(", ")"));
  }

  /** Returns whether two DataFrames have the same rows, each as often. */
  static boolean same(Dataset<Row> one, Dataset<Row> other, StructType columns) {
    String[] sums = {"count(*)", "sum(cast(%s AS decimal(20)))".formatted(of(columns))};
    return one.selectExpr(sums).head().equals(other.selectExpr(sums).head());
  }

  /** Spells out what xxhash64 would ignore: a NULL, an empty array and the sign of a zero. */
  private static String of(String value, DataType type) {
    String parts = value;
    if (type instanceof ArrayType array) {
      String item = "x" + value.replaceAll("\\W", "");
      parts =
          "size(%1$s), transform(%1$s, %2$s -> xxhash64(%3$s))"
              .formatted(value, item, of(item, array.elementType()));
    } else if (type instanceof MapType) {
      parts = "to_json(array_sort(map_entries(%s)))".formatted(value);
    } else if (type instanceof StructType struct) {
      parts =
          Stream.of(struct.fields())
              .map(field -> of(value + "." + SparkSql.name(field.name()), field.dataType()))
              .collect(joining(", "));
    } else if (type.typeName().matches("float|double")) {
      parts = "%1$s, CASE WHEN %1$s = 0 THEN cast(%1$s AS string) END".formatted(value);
    }
    return value + " IS NULL, " + parts;
  }
}
