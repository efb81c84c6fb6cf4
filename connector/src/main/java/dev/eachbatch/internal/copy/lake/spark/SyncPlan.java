package dev.eachbatch.internal.copy.lake.spark;

import java.util.Optional;

/** What a sync is to do to one copy. */
sealed interface SyncPlan {
  /** From this share of changed rows, loading all is about as quick, and leaves no delete marks. */
  double RELOAD_SHARE = 0.2;

  /** From this share, loading all is quicker than a merge that a compaction must follow. */
  double COMPACTING_SHARE = 0.01;

  /** With fewer changed rows than this, a merge is quick whatever their share. */
  long FEW_ROWS = 10_000;

  /** Adds the changed rows, of which there may be none. No row leaves the copy. */
  record Append(Changes changes) implements SyncPlan {}

  /** Adds the changed rows, and marks the old and the deleted ones. */
  record MergeRows(Merge merge) implements SyncPlan {}

  /**
   * Replaces all rows.
   *
   * @param unlessSameHash whether the copy stays if the rows have the hash that its state has
   */
  record Load(String reason, boolean unlessSameHash) implements SyncPlan {
    Load(String reason) {
      this(reason, false);
    }
  }

  /** Leaves the rows, which a comparison has found equal, and notes the new moment. */
  record Keep(long rows) implements SyncPlan {}

  /** Chooses for a copy whose xmin is trusted, and that has {@code held} rows. */
  static SyncPlan of(SyncedTable table, Changes changes, long held) {
    long unchanged = changes.rows() - changes.count();
    Optional<MergeKey> key = MergeKey.of(table.source());
    if (unchanged == held) {
      return new Append(changes);
    } else if (table.source().described().primaryKey().isEmpty()) {
      return new Load("it has changed, and has no primary key");
    } else if (key.isEmpty()) {
      return new Load("it has changed, and its primary key is masked or left out");
    } else if (unchanged == 0) {
      return new Load(table.migration().orElse("none of its earlier rows is left as it was"));
    } else if (isTooMuch(table.copy(), held - unchanged, changes.rows())) {
      return new Load(table.migration().orElse("so much has changed that a merge would be slower"));
    } else if (!table.copy().format().marksDeletes()) {
      return new Load("it has changed, and its properties do not let rows be marked as deleted");
    }
    return new MergeRows(new Merge(table, key.get(), changes, held));
  }

  private static boolean isTooMuch(LakeTable copy, long leaving, long rows) {
    return leaving > FEW_ROWS
        && (leaving > RELOAD_SHARE * rows
            || (leaving > COMPACTING_SHARE * rows && copy.wouldCompactAfter(leaving)));
  }
}
