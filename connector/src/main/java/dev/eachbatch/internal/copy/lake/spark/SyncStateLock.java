package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.DatabaseSql;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.Optional;
import org.apache.spark.sql.types.StructType;

/**
 * A run's hold on one copy. The rows and the state cannot be committed together, so the state first
 * says that a run is at work, and then that it has finished. After a crash in between, the next run
 * starts from the earlier moment, or loads all rows if the stamp was to change.
 */
final class SyncStateLock {
  private static final String CUT_SHORT = "the last sync was cut short";

  private final LakeTable copy;
  private final SyncState goal;
  private final String runner;
  private Optional<SyncState> stored;

  /** The goal is the state at the end, but for its number of rows. */
  SyncStateLock(TableSyncPlan pair, SyncState goal, String runner) {
    this.copy = pair.copy;
    this.goal = goal;
    this.runner = runner;
    this.stored = pair.state;
  }

  /** Refuses a copy on which a run is at work. Its snapshot is open for as long as it lives. */
  static void requireFree(Session session, TableSyncPlan pair, String runner) {
    pair.state
        .map(SyncState::runner)
        .filter(
            other ->
                !other.isEmpty()
                    && !other.equals(runner)
                    && !session.rows(DatabaseSql.holder(other)).isEmpty())
        .ifPresent(
            other -> {
              throw contested(pair.copy);
            });
  }

  /** The state of a copy whose rows are about to be replaced. */
  SyncState loading() {
    return goal.distrusted(CUT_SHORT).claimed(runner, goal.moment());
  }

  void create(StructType columns) {
    copy.create(columns, loading());
    stored = Optional.of(loading());
  }

  void takeToLoad() {
    store(loading());
  }

  void takeToMerge() {
    store(stored.orElseThrow().claimed(runner, goal.moment()));
  }

  /** If another run has come between, the older of the two may have written last. */
  void release(long rows) {
    Optional<SyncState> found = copy.refresh().state();
    if (!found.equals(stored)) {
      found
          .filter(unused -> !stored.orElseThrow().settled())
          .ifPresent(other -> copy.store(other.distrusted("two syncs have run at once")));
      throw contested(copy);
    }
    copy.store(goal.withRows(rows, copy.commits().latest()));
  }

  private void store(SyncState state) {
    if (!copy.refresh().state().equals(stored)) {
      throw contested(copy);
    }
    if (!stored.equals(Optional.of(state))) {
      copy.store(state);
    }
    stored = Optional.of(state);
  }

  private static EachBatchException contested(LakeTable copy) {
    return Errors.changed(
        "Another sync is writing to %s. Run this one again when that has ended.", copy);
  }
}
