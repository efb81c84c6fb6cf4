package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.connection.BinaryArray;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A row that a task has taken from Spark, and has not finished writing. */
final class PendingRow {
  /** The text of the key's columns. */
  final List<@Nullable String> key;

  /**
   * The row as its sink takes it: as COPY sends it, or as the fields of {@link
   * BinaryArray#columns}.
   */
  final byte[] bytes;

  /** The number of the statement that writes the row. */
  final int statement;

  /** The row's numbers in the columns of the sequences that the write moves. */
  final long[] numbers;

  /** How many rows the task had taken before this one. */
  final long position;

  /** An estimate of the row's memory. */
  final long size;

  /** Whether this write may have deleted the stored row already, so that it is not missing. */
  boolean mayBeGone;

  /** Whether a batch with this row has committed. */
  boolean committed;

  /** In how many groups of partitions the row is still to be written. */
  int visitsLeft;

  /** Whether a stored row with this key has left the partitions in which it was found. */
  boolean moved;

  /** How often the row has had to be routed again. */
  int visitsMissed;

  /** Whether the row has been written in every group of partitions that has its key. */
  boolean finished;

  PendingRow(
      List<@Nullable String> key, byte[] bytes, int statement, long[] numbers, long position) {
    this.key = key;
    this.bytes = bytes;
    this.statement = statement;
    this.numbers = numbers;
    this.position = position;
    long sum = bytes.length;
    for (String value : key) {
      sum += value == null ? 4 : value.length() + 16;
    }
    this.size = sum;
  }

  /** Returns the text of an array for each of the first columns of these rows' keys. */
  static List<String> arrays(List<PendingRow> rows, int columns) {
    return Quote.columns(rows.stream().map(row -> row.key).toList(), columns);
  }
}
