package dev.eachbatch.internal.copy.lake.spark;

import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Counts the rows that a reload takes out of a copy, by primary key or else by all values. */
final class DepartingRows {
  private final LakeTable copy;
  private final long held;
  private final StructType identity;
  private final Optional<Dataset<Row>> before;

  /** Hashes the copy's rows, and so must be called before they are replaced. */
  DepartingRows(SyncedTable table) {
    copy = table.copy();
    held = copy.count();
    ColumnChanges changes = table.columnChanges();
    List<String> key = table.source().key();
    Predicate<String> identifies =
        key.isEmpty() ? name -> !changes.added().contains(name) : key::contains;
    Stream<StructField> fields = Stream.of(table.columns().fields());
    identity =
        new StructType(
            fields.filter(field -> identifies.test(field.name())).toArray(StructField[]::new));
    Predicate<String> altered =
        name -> changes.added().contains(name) || changes.retyped().containsKey(name);
    boolean comparable =
        held > 0 && identity.size() > 0 && Stream.of(identity.fieldNames()).noneMatch(altered);
    // A cache would not do: Spark recomputes it once the table is written.
    before = comparable ? Optional.of(hashes().localCheckpoint()) : Optional.empty();
  }

  /** Returns the count. If rows cannot be compared, that is by how many the copy has shrunk. */
  long count(long rows) {
    return before.map(old -> old.exceptAll(hashes()).count()).orElse(Math.max(0, held - rows));
  }

  private Dataset<Row> hashes() {
    return copy.rows(identity).selectExpr(Hashes.of(identity) + " AS hash");
  }
}
