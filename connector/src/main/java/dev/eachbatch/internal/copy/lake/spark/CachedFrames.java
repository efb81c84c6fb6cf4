package dev.eachbatch.internal.copy.lake.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** DataFrames that are computed once and used again, until this is closed. */
final class CachedFrames implements AutoCloseable {
  private final List<Dataset<Row>> frames = new ArrayList<>();

  /** Some rows, and how many they are. */
  record Counted(Dataset<Row> rows, long count) {}

  /** Computes them now. */
  Counted keep(Dataset<Row> rows) {
    frames.add(rows.persist());
    return new Counted(rows, rows.count());
  }

  /** The later ones first, since Spark would plan anew those that were made of an earlier one. */
  @Override
  public void close() {
    Collections.reverse(frames);
    frames.forEach(Dataset::unpersist);
  }
}
