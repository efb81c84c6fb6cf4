package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * What a partition's row in the ledger knows of the table under its keys. The JSON names are a
 * released format.
 *
 * @param table the oid that the table had; after a restore it has another, and is watched anew
 * @param leaves those that had rows at the start
 * @param snapshot one in which they had those files
 * @param transaction the batch that took it, or 0
 * @param census present if an update can move a row past the backfill
 * @param newest the highest identity at the start, if that is an integer. Higher ones are of new
 *     rows.
 * @param turnovers of those leaves; none if the role may not read xmin
 */
record Watch(
    long table,
    List<Stored> leaves,
    String snapshot,
    long transaction,
    @Nullable String census,
    @Nullable Long newest,
    List<Turnover> turnovers) {
  /**
   * A relation that holds rows.
   *
   * @param file 0 once it has left the table
   * @param slot its place in the table, which another relation may take
   */
  record Stored(long oid, long file, String slot) {
    static Stored of(TextRow row) {
      return new Stored(row.number("oid"), row.number("file"), row.text("slot"));
    }
  }

  static Optional<Watch> of(LedgerEntry.LedgerPartition part, long table) {
    return part.sweep()
        .flatMap(json -> Json.read(json, Watch.class))
        .filter(
            watch ->
                watch.table == table
                    && watch.leaves != null
                    && watch.snapshot != null
                    && watch.turnovers != null);
  }

  /** Returns a snapshot, unless a leaf has changed. */
  String check() {
    List<Stored> present = leaves.stream().filter(leaf -> leaf.file != 0).toList();
    return StorageSql.unchanged(
        table,
        present.stream().map(Stored::oid).toList(),
        present.stream().map(Stored::file).toList());
  }

  /** After a batch. */
  Watch next(String nextSnapshot, String batch, Optional<Census> counted) {
    return new Watch(
        table,
        leaves,
        nextSnapshot,
        Long.parseLong(batch),
        counted.map(Census::stored).orElse(census),
        newest,
        turnovers);
  }
}
