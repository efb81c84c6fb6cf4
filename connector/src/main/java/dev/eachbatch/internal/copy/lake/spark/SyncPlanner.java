package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.lake.SyncState;
import java.util.Optional;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Looks at a copy's history, and if need be at its rows, to choose a {@link SyncPlan}. */
record SyncPlanner(SyncedTable table, SliceFrames frames) {
  /** The changes are present if the table's xmin is trusted. */
  SyncPlan plan(Optional<Changes> found) {
    SyncState earlier = table.state().orElseThrow();
    boolean touched =
        earlier.commit() == SyncState.UNKNOWN_COMMIT
            ? table.copy().count() != earlier.rows()
            : table.copy().format().rowsChangedSince(earlier.commit());
    if (table.trust() instanceof Untrusted untrusted) {
      boolean hashKnown =
          table.source().definition().doubt().isPresent()
              && earlier.hash() != 0
              && earlier
                  .fingerprint()
                  .columns()
                  .equals(table.source().definition().fingerprint().columns())
              && !touched;
      return untrusted.mayBeSame() && !hashKnown
          ? compareAll(untrusted.reason())
          : new SyncPlan.Load(untrusted.reason(), hashKnown && table.columnChanges().sameSchema());
    }
    Changes changes = found.orElseThrow();
    if (touched) {
      return compareAll("something else has changed the copy, or rolled it back");
    }
    SyncPlan plan = SyncPlan.of(table, changes, earlier.rows());
    return changes.mayBeCopied() && changes.rows() == earlier.rows() && isCopied(changes)
        ? new SyncPlan.Keep(changes.rows())
        : plan;
  }

  /** Keeps a copy that has the source's rows, so that it gets no new files. */
  private SyncPlan compareAll(String reason) {
    return hasAllRows() ? new SyncPlan.Keep(table.copy().count()) : new SyncPlan.Load(reason);
  }

  private boolean hasAllRows() {
    return table.columnChanges().sameSchema()
        && frames.read(
            table.name(),
            table.columns(),
            table.source().slices(),
            rows -> Hashes.same(rows, table.copy().rows(table.columns()), table.columns()));
  }

  /** Whether the rows that look changed are in the copy. Without an exact key, two may be alike. */
  private boolean isCopied(Changes changes) {
    if (!table.columnChanges().sameSchema()
        || MergeKey.of(table.source()).filter(MergeKey::isExact).isEmpty()) {
      return hasAllRows();
    }
    String hash = Hashes.of(table.columns()) + " AS hash";
    Dataset<Row> copied = table.copy().rows(table.columns()).selectExpr(hash);
    return frames.read(
            table.name(),
            table.columns(),
            changes.slices(),
            changed -> copied.join(changed.selectExpr(hash), "hash", "left_semi").count())
        == changes.count();
  }
}
