package dev.eachbatch.internal.copy.lake.spark.format;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.LongFunction;
import org.roaringbitmap.longlong.Roaring64NavigableMap;

/**
 * What one commit does to a lake table.
 *
 * @param deleted the positions of the rows that leave, by file; empty if all rows are replaced
 * @param properties gives the properties to set, for the version that the commit will have. An
 *     empty value removes one.
 */
public record LakeChange(
    LakeColumns columns,
    List<NewFile> added,
    Optional<Map<String, Roaring64NavigableMap>> deleted,
    LongFunction<Map<String, String>> properties) {
  /** A Parquet file that a task has written. */
  public record NewFile(String location, long rows, long bytes) implements Serializable {}

  public boolean changesRows() {
    return !added.isEmpty() || deleted.map(files -> !files.isEmpty()).orElse(true);
  }
}
