package dev.eachbatch.internal.backfill.compute.spark;

import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.jspecify.annotations.Nullable;

/** One row of a round: the version that was read, and what the function has returned for it. */
final class ComputedRow {
  /** The texts of the columns that identify the row, as Spark has them. */
  final List<@Nullable String> id;

  final long version;

  /** Null until the function has returned, and for a row that it leaves out. */
  @Nullable InternalRow result;

  /** The columns of the result, whose types may differ from round to round. */
  List<ComputedColumns.Result> columns = List.of();

  ComputedRow(List<@Nullable String> id, long version) {
    this.id = id;
    this.version = version;
  }
}
