package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A row that a task has taken from Spark, and has not finished writing. */
final class PendingRow {
  /** The values as text. A row that is sent by COPY keeps only its key here. */
  final List<@Nullable String> values;

  /** The row as COPY sends it; no bytes if it is sent in arrays. */
  final byte[] bytes;

  /** The number of the statement that writes the row. */
  final int statement;

  /** The row's numbers in the columns of the sequences that the write moves. */
  final long[] numbers;

  /** How many rows the task had taken before this one. */
  final long position;

  /**
   * An estimate of the row's memory. Each string has an overhead, which bounds wide rows of small
   * values.
   */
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
      List<@Nullable String> values, byte[] bytes, int statement, long[] numbers, long position) {
    this.values = values;
    this.bytes = bytes;
    this.statement = statement;
    this.numbers = numbers;
    this.position = position;
    long sum = bytes.length;
    for (String value : values) {
      sum += value == null ? 4 : value.length() + 16;
    }
    this.size = sum;
  }

  /** Returns the text of an array for each of the first columns of these rows. */
  static List<String> arrays(List<PendingRow> rows, int columns) {
    return Quote.columns(rows.stream().map(row -> row.values).toList(), columns);
  }
}
