package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.lake.spark.format.FileTarget;
import dev.eachbatch.internal.copy.lake.spark.format.LakeChange;
import dev.eachbatch.internal.copy.lake.spark.format.LakeColumns;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.roaringbitmap.longlong.Roaring64NavigableMap;
import org.slf4j.LoggerFactory;

/** Commits a run's rows to one lake table together with its state, and cleans up if it does not. */
final class TableCommit {
  private static final int MOST_TRIES = 6;
  private static final Duration FIRST_PAUSE = Duration.ofMillis(100);

  /** An unchanged copy gets a new moment after this many transactions, long before xmin wraps. */
  private static final long RENEWAL = 1 << 24;

  private final SyncedTable table;
  private final LakeTable copy;
  private final Supplier<SyncState> goal;
  private final RunLock lock;
  private final boolean remembersOthers;

  /** The files that tasks have written, and that no commit is known to have taken. */
  private final List<String> unused = new ArrayList<>();

  private Optional<SyncState> stored;
  private @Nullable FileTarget target;
  private boolean created;

  /** Whether a commit may have been made although it has failed, so that its files must stay. */
  private boolean outcomeUnknown;

  private int tries;

  /**
   * Prepares to commit.
   *
   * @param goal gives the state at the end of the run, except for its rows and its commit
   * @param remembersOthers whether this copy also keeps track of the tables that are not chosen
   */
  TableCommit(SyncedTable table, Supplier<SyncState> goal, RunLock lock, boolean remembersOthers) {
    this.table = table;
    this.copy = table.copy();
    this.goal = goal;
    this.lock = lock;
    this.remembersOthers = remembersOthers;
    stored = table.state();
  }

  /**
   * Returns where tasks write. A new copy is created first, though Iceberg shows it only with its
   * rows.
   */
  FileTarget fileTarget() {
    if (table.state().isEmpty() && !copy.exists()) {
      lock.require();
      copy.create(
          table.columns(),
          table.source().resolved().options().tableProperties(),
          goal.get().distrusted("the last sync was cut short"));
      created = true;
      stored = copy.state();
    }
    target = copy.format().fileTarget(newColumns());
    return target;
  }

  /** Notes the files that tasks have finished, to delete them if the run fails. */
  void note(List<SyncTask.Result> results) {
    results.stream()
        .flatMap(result -> Stream.ofNullable(result.file()))
        .forEach(file -> unused.add(file.location()));
  }

  /** Whether a copy with no changed rows needs a new state all the same. */
  boolean isStale() {
    SyncState earlier = stored.orElseThrow();
    SyncState now = goal.get();
    return earlier.commit() != copy.format().version()
        || now.moment().next() - earlier.moment().horizon() > RENEWAL
        || !earlier.choices().equals(now.choices())
        || !earlier.options().equals(now.options())
        || !earlier.memory().tables().equals(now.memory().tables())
        || (remembersOthers && !earlier.memory().equals(now.memory()))
        || earlier.generation() != now.generation()
        || !earlier.fingerprint().equals(now.fingerprint())
        || !earlier.key().equals(now.key());
  }

  /** Commits, and returns the new version. {@code deleted} is empty if all rows are replaced. */
  long commit(
      List<LakeChange.NewFile> files,
      Optional<Map<String, Roaring64NavigableMap>> deleted,
      long rows,
      long hash) {
    lock.require();
    outcomeUnknown = true;
    long committed =
        copy.commit(
            new LakeChange(
                newColumns(),
                files,
                deleted,
                version -> copy.properties(goal.get().withRows(rows, version, hash))));
    unused.clear();
    created = false;
    outcomeUnknown = false;
    return committed;
  }

  /**
   * Loads the copy again after a conflict, and returns whether the other writer has changed its
   * rows.
   */
  boolean recover() {
    long before = copy.format().version();

    LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(FIRST_PAUSE.toNanos() << tries));
    if (!copy.refresh().exists()) {
      throw Errors.changed("%s was dropped meanwhile. Sync again.", copy);
    } else if (!copy.state().equals(stored)) {
      throw Errors.changed("Another sync has written to %s meanwhile. Run this one again.", copy);
    }
    // Only the state shows that the commit was not made: a catalog that is sent one request twice
    // reports a conflict.
    outcomeUnknown = false;
    if (++tries == MOST_TRIES) {
      throw Errors.changed(
          "Other writers have committed to %s first, %d times. Sync again.", copy, tries);
    } else if (!table.hasSameCopyColumns()
        || (target != null
            && !target.fieldIds().equals(copy.format().fileTarget(newColumns()).fieldIds()))) {
      throw Errors.changed("The columns of %s were changed meanwhile. Sync again.", copy);
    }
    return copy.format().rowsChangedSince(before);
  }

  void discardFiles() {
    unused.stream()
        .filter(location -> !outcomeUnknown)
        .forEach(location -> requireNonNull(target).discard(location));
    unused.clear();
  }

  /**
   * Undoes a run that has failed. A reader must not take a new, empty table for the copy of an
   * empty source.
   */
  void abandon() {
    try {
      discardFiles();
      if (created && copy.refresh().exists() && copy.state().equals(stored)) {
        copy.drop();
      }
    } catch (Exception e) {
      LoggerFactory.getLogger(TableCommit.class).info("Cannot clean up {}.", copy, e);
    }
  }

  private LakeColumns newColumns() {
    return new LakeColumns(table.columns(), table.columnChanges().oldNames());
  }
}
