package dev.eachbatch.internal.copy.lake.spark;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/**
 * Counts the rows that leave a copy when it is loaded again: by its key, or else by all its values.
 */
final class DepartingRows {
  private final LakeTable copy;
  private final long held;
  private final StructType identity;
  private final Optional<Dataset<Row>> before;

  /** Looks at the copy before its rows are replaced. */
  DepartingRows(TableSyncPlan pair) {
    copy = pair.copy;
    held = copy.count();
    ColumnChanges changes = pair.columnChanges.orElseThrow();
    List<String> added = List.of(changes.added().fieldNames());
    List<String> key = pair.source.key();
    identity =
        new StructType(
            Stream.of(pair.columns.fields())
                .filter(
                    field ->
                        key.isEmpty() ? !added.contains(field.name()) : key.contains(field.name()))
                .toArray(StructField[]::new));
    boolean comparable =
        held > 0
            && identity.size() > 0
            && Stream.of(identity.fieldNames())
                .noneMatch(name -> added.contains(name) || changes.retyped().containsKey(name));
    // Spark would compute a cached DataFrame anew once the table is written.
    before = comparable ? Optional.of(hashes().localCheckpoint()) : Optional.empty();
  }

  /** Where the rows cannot be compared, it is by how many the copy has shrunk to these. */
  long count(long rows) {
    return before.map(old -> old.exceptAll(hashes()).count()).orElse(Math.max(0, held - rows));
  }

  private Dataset<Row> hashes() {
    return copy.rows(identity).selectExpr(Hashes.of(identity) + " AS hash");
  }
}
