package dev.eachbatch.internal.copy.lake.spark.format;

import static java.util.stream.Collectors.groupingBy;

import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Decides when a table's files have become slow enough to read that they are worth rewriting. */
public final class Compaction {
  /** A file below this size is small. */
  public static final long SMALL_BYTES = 4 << 20;

  /** The size of a rewritten file. Each later merge rewrites the delete marks of a whole file. */
  public static final long TARGET_BYTES = 128 << 20;

  /** A file is rewritten if this share of its rows is deleted. */
  public static final double FILE_DELETED_SHARE = 0.03;

  private static final double TABLE_DELETED_SHARE = 0.05;
  private static final long FEW_DELETED = 1000;
  private static final long MOST_SMALL_FILES = 8;

  /**
   * One data file.
   *
   * @param rows its rows, with those that are marked as deleted
   */
  public record FileStats(String partition, long bytes, long rows, long deleted) {}

  private Compaction() {}

  /** Whether a partition has many small files, or the table has many deleted rows. */
  public static boolean isDue(List<FileStats> files) {

    Map<String, Long> small =
        files.stream()
            .filter(file -> file.bytes < SMALL_BYTES)
            .collect(groupingBy(FileStats::partition, Collectors.counting()));
    return hasManyDeleted(files, 0)
        || small.values().stream().anyMatch(count -> count > MOST_SMALL_FILES);
  }

  /** Whether the table has many deleted rows, once {@code more} have been added to them. */
  public static boolean hasManyDeleted(List<FileStats> files, long more) {
    long rows = files.stream().mapToLong(FileStats::rows).sum();
    long deleted = files.stream().mapToLong(FileStats::deleted).sum();
    return deleted + more > Math.max(FEW_DELETED, TABLE_DELETED_SHARE * rows);
  }
}
