package dev.eachbatch.internal.copy.lake.spark;

import java.util.List;
import java.util.Optional;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Counts the rows that a reload takes out of a copy, by primary key or else by all values. */
final class DepartingRows {
  private DepartingRows() {}

  /** Looks at the copy before its rows are replaced. The result gives the count once they are. */
  static LongSupplier before(SyncedTable table, NewRows rows, Optional<Changes> changes) {
    LakeTable copy = table.copy();
    long held = table.state().orElseThrow().rows();
    ColumnChanges columns = table.columnChanges();
    List<String> key = table.source().key();
    Predicate<String> identifies = key.isEmpty() ? columns.oldNames()::containsKey : key::contains;
    StructType identity =
        new StructType(
            Stream.of(table.columns().fields())
                .filter(field -> identifies.test(field.name()))
                .toArray(StructField[]::new));
    if (identity.isEmpty() || !Stream.of(identity.fieldNames()).allMatch(columns::keepsType)) {
      return () -> Math.max(0, held - rows.rows());
    } else if (rows.keys().isPresent()) {
      KeySet present = rows.keys().get();
      // Only the count is wanted, and Delta has no positions for a table without deletion vectors.
      Dataset<Row> keys =
          copy.rows(columns.inCopy(MergeKey.of(table.source()).orElseThrow().schema()))
              .selectExpr("*", "'' AS file", "0L AS position");
      long gone =
          LeavingRows.find(
                  keys,
                  (row, places) ->
                      present.contains(row, places)
                          ? LeavingRows.Fate.STAYS
                          : LeavingRows.Fate.DELETED)
              .deleted();
      return () -> gone;
    } else if (key.isEmpty()
        && changes.isPresent()
        && columns.sameSchema()
        && changes.get().count() < changes.get().rows()) {
      return () -> Math.max(0, held - (changes.get().rows() - changes.get().count()));
    }
    // A cache would not do: Spark recomputes it once the table is written.
    Dataset<Row> old =
        copy.rows(columns.inCopy(identity)).selectExpr(Hashes.of(identity)).localCheckpoint();
    return () -> old.exceptAll(copy.rows(identity).selectExpr(Hashes.of(identity))).count();
  }
}
