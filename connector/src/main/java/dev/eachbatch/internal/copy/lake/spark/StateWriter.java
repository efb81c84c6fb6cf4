package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.lake.SyncState;
import java.util.Optional;
import org.apache.spark.sql.types.StructType;

/**
 * Writes a lake table's state around a change of its rows, since the two cannot be committed
 * together. The state first says that a run is at work, and afterwards that it has finished. After
 * a crash in between, the next run merges from the earlier moment, or repeats the full load.
 */
final class StateWriter {
  /** An unchanged copy gets a new moment after this many transactions, long before xmin wraps. */
  private static final long RENEWAL = 1 << 24;

  private final LakeTable copy;
  private final SyncState goal;
  private final String runner;
  private final RunLock lock;
  private Optional<SyncState> stored;

  /** The goal is the state at the end of the run, except for its rows and its commit. */
  StateWriter(SyncedTable table, SyncState goal, String runner, RunLock lock) {
    this.copy = table.copy();
    this.goal = goal;
    this.runner = runner;
    this.lock = lock;
    this.stored = table.state();
  }

  static EachBatchException contested(LakeTable copy) {
    return Errors.changed(
        "Another sync is writing to %s. Run this one again when that has ended.", copy);
  }

  /**
   * Returns whether a copy with no changed rows needs a new state all the same.
   *
   * @param remembersOthers whether this copy also keeps track of the tables that are not chosen
   */
  boolean isStale(boolean remembersOthers) {
    SyncState earlier = stored.orElseThrow();
    return !earlier.settled()
        || goal.moment().next() - earlier.moment().horizon() > RENEWAL
        || !earlier.choices().equals(goal.choices())
        || !earlier.options().equals(goal.options())
        || !earlier.memory().tables().equals(goal.memory().tables())
        || (remembersOthers && !earlier.memory().equals(goal.memory()))
        || earlier.generation() != goal.generation()
        || !earlier.fingerprint().equals(goal.fingerprint());
  }

  /** Returns the state of a copy while all its rows are being replaced. */
  SyncState loading() {
    return goal.distrusted("the last sync was cut short").beingWritten(runner, goal.moment());
  }

  void create(StructType columns) {
    lock.require();
    copy.create(columns, loading());
    stored = Optional.of(loading());
  }

  void beginLoad() {
    begin(loading());
  }

  void beginMerge() {
    begin(stored.orElseThrow().beingWritten(runner, goal.moment()));
  }

  /** Stores the goal, unless another run has come between: the older may have written last. */
  void finish(long rows) {
    Optional<SyncState> found = copy.refresh().state();
    if (!found.equals(stored)) {
      if (found.isPresent() && !stored.orElseThrow().settled()) {
        copy.store(found.get().distrusted("two syncs have run at once"));
      }
      throw contested(copy);
    }
    copy.store(goal.withRows(rows, copy.commits().latest()));
  }

  private void begin(SyncState state) {
    lock.require();
    if (!copy.refresh().state().equals(stored)) {
      throw contested(copy);
    } else if (!stored.equals(Optional.of(state))) {
      copy.store(state);
    }
    stored = Optional.of(state);
  }
}
