package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.postgres.connection.TextRow;
import java.io.Serializable;
import java.util.List;

/**
 * What a backfill remembers of its table's storage, to tell a reload from a rewrite. The JSON names
 * are a stored format.
 *
 * @param table the table's oid. A restored table has another, and is watched anew.
 * @param leaves the relations that had rows when the backfill began
 * @param snapshot a snapshot in which the leaves had these files
 */
public record Watch(long table, List<WatchedLeaf> leaves, String snapshot) implements Serializable {
  /**
   * A relation that holds rows, with PostgreSQL's counters of its inserts, deletes and updates when
   * it was first seen with this file.
   *
   * @param file its relfilenode, or 0 once it has left the table
   * @param slot a digest of its partition bounds, which another relation may take over
   * @param rows an estimate
   */
  public record WatchedLeaf(
      long oid,
      long file,
      String slot,
      boolean logged,
      long rows,
      long inserted,
      long deleted,
      long updated)
      implements Serializable {
    public static WatchedLeaf of(TextRow row, long rows) {
      return new WatchedLeaf(
          row.number("oid"),
          row.number("file"),
          row.text("slot"),
          row.flag("logged"),
          rows,
          row.number("inserted"),
          row.number("deleted"),
          row.number("updated"));
    }

    public WatchedLeaf gone() {
      return new WatchedLeaf(oid, 0, slot, logged, rows, inserted, deleted, updated);
    }
  }
}
