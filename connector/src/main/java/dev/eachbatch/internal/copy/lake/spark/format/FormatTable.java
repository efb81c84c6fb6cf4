package dev.eachbatch.internal.copy.lake.spark.format;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructType;

/**
 * One version of a lake table, seen through its format's own library. Rows, schema and properties
 * change together in one commit, which fails if another writer has come first.
 */
public interface FormatTable {
  /**
   * A table with at most this many rows, in at most {@link #SMALL_FILES}, is read on the driver.
   */
  long SMALL_ROWS = 10_000;

  int SMALL_FILES = 10;

  /** Iceberg's snapshot id or Delta's version; 0 if nothing has been committed yet. */
  long version();

  /** Whether a commit after that version has changed rows, or the history no longer leads to it. */
  boolean rowsChangedSince(long earlier);

  /** Whether the table's properties allow rows to be marked as deleted, in files that stay. */
  boolean marksDeletes();

  /** Spark's SQL for a row's file, and for its position in that file. */
  List<String> positionColumns();

  /**
   * Reads these columns, and then each row's file and position, on this thread. Returns empty
   * unless the table is so small that this is quicker than a Spark job.
   */
  Optional<List<InternalRow>> locateIfSmall(StructType columns);

  /** An identity for each column of a version, by name, which survives a rename. */
  Map<String, String> columnIdentities(long version, StructType columns);

  /** Says where and how tasks write files of these columns. */
  FileTarget fileTarget(LakeColumns columns);

  /**
   * Commits a change, and returns the new version. Its files must come from {@link #fileTarget}.
   *
   * @throws CommitConflict if another writer came first, so that nothing was committed
   */
  long commit(LakeChange change);

  /** Describes the data files, to judge whether they need compaction. */
  List<Compaction.FileStats> files();

  /** Has the format rewrite the files that are small, or have many deleted rows. */
  void compact();

  /** Has the format rewrite the files of a load, if the table is to be sorted or clustered. */
  void sort();
}
