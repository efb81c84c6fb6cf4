package dev.eachbatch.internal.backfill.compute.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/** One row of a round: the version that was read, and what the function has returned for it. */
final class ComputedRow {
  private static final byte[] NOWHERE = {};

  /** The {@link #text} of the key that is walked, as PostgreSQL has it. */
  final String key;

  /** The {@link #text} of the columns that identify the row, as Spark has them. */
  final String id;

  final long version;

  /** Null until the function has returned, and for a row that it leaves out. */
  @Nullable InternalRow result;

  /** The columns of the result, whose types may differ from round to round. */
  List<ComputedColumns.Result> columns = List.of();

  /** The table's file and the row's ctid, as last read; see {@link ComputeSql#place}. */
  long file;

  byte[] ctid = NOWHERE;

  /** Whether a batch has dealt with the row. */
  boolean reached;

  ComputedRow(String key, String id, long version) {
    this.key = key;
    this.id = id.equals(key) ? key : id;
    this.version = version;
  }

  /** Joins the texts of some columns into one. */
  static String text(int columns, IntFunction<@Nullable String> value) {
    String first = value.apply(0);
    return columns == 1 && first != null
        ? first
        : IntStream.range(0, columns)
            .mapToObj(value)
            .map(text -> text == null ? "NULL" : Quote.text(text))
            .collect(joining(", "));
  }
}
