package dev.eachbatch.internal.copy.lake.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Caches DataFrames, and releases them all when it is closed. */
final class CachedFrames implements AutoCloseable {
  private final List<Dataset<Row>> frames = new ArrayList<>();

  /** A cached DataFrame and its number of rows. */
  record Counted(Dataset<Row> rows, long count) {}

  /** Computes and caches a DataFrame now. */
  Counted cache(Dataset<Row> rows) {
    frames.add(rows.persist());
    return new Counted(rows, rows.count());
  }

  /** Releases the latest first, or Spark would plan anew those derived from an earlier one. */
  @Override
  public void close() {
    Collections.reverse(frames);
    frames.forEach(Dataset::unpersist);
  }
}
