package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** Makes one copy equal its source, and moves no more than it must. */
final class TableSync {
  /**
   * From this share of changed rows, a merge no longer spares the server enough to be worth its
   * time.
   */
  private static final double RELOAD_SHARE = 0.2;

  /** With fewer changed rows than this, neither takes long. */
  private static final long FEW_ROWS = 10_000;

  /**
   * An unchanged copy gets a new moment after so many transactions, long before its own is too old.
   */
  private static final long RENEWAL = 1 << 24;

  /** The bytes on the server's disk that make one file. */
  private static final long FILE_BYTES = 1 << 30;

  private final TableSyncPlan pair;
  private final PlannedTable source;
  private final LakeTable copy;
  private final Readers readers;
  private final SyncState goal;
  private final SyncStateLock claim;
  private final boolean remembers;

  /**
   * The goal is the state at the end, but for its number of rows. One copy of a run {@code
   * remembers} which other tables are not chosen, so that a new one of those costs one commit.
   */
  TableSync(TableSyncPlan pair, Readers readers, SyncState goal, String runner, boolean remembers) {
    this.remembers = remembers;
    this.pair = pair;
    this.source = pair.source;
    this.copy = pair.copy;
    this.readers = readers;
    this.goal = goal;
    this.claim = new SyncStateLock(pair, goal, runner);
  }

  /** The changes are there if it was surveyed. */
  Outcome.Table run(Optional<Changes> surveyed) {
    if (pair.state.isEmpty()) {
      return create();
    } else if (surveyed.isEmpty()) {
      return reload(pair.distrust.orElseThrow(), source.doubt().isPresent() || pair.restarted());
    }
    SyncState earlier = pair.state.get();
    Changes changes = surveyed.get().orThrow();
    long held = copy.count();
    boolean touchedByOthers = earlier.settled() && copy.commits().anySince(earlier.commit());
    if (earlier.settled() && held != earlier.rows()) {
      return reload("something else has changed the copy", false);
    } else if (touchedByOthers && !copy.commits().harmlessSince(earlier.commit())) {
      return reload("something else has changed the copy, or rolled it back", true);
    } else if (changes.count() == 0 && changes.rows() == held) {
      return pair.added().isEmpty()
          ? unchanged(held, touchedByOthers || stale(earlier))
          : merge(changes, held);
    }
    // While a transaction is open, rows that are newer than it look changed in the next run too.
    boolean maybeSame =
        changes.rows() == held && earlier.moment().horizon() < earlier.moment().next();
    long touched = changes.count() + Math.max(0, held - changes.rows());
    Optional<String> obstacle = copy.obstacle(pair.columns);
    if (obstacle.isPresent()) {
      return reload(
          "it has changed, and the format cannot merge a column named " + obstacle.get(),
          maybeSame);
    } else if (pair.key.isEmpty()) {
      return reload(
          source.target().table().primaryKey().isEmpty()
              ? "it has changed, and has no primary key"
              : "it has changed, and its primary key is masked or left out",
          maybeSame);
    } else if (changes.count() == changes.rows()
        || touched > Math.max(FEW_ROWS, RELOAD_SHARE * changes.rows())) {
      return reload(
          reason()
              .orElse(
                  changes.count() == changes.rows()
                      ? "none of its earlier rows is left as it was"
                      : "so much has changed that a merge would be slower"),
          maybeSame);
    }
    return merge(changes, held);
  }

  private Outcome.Table create() {
    claim.create(pair.columns);
    try {
      read(this::write);
    } catch (Exception e) {
      // No reader should take it for the copy of an empty table.
      try {
        copy.drop();
      } catch (Exception also) {
        e.addSuppressed(also);
      }
      throw e;
    }
    long rows = release();
    String renamed =
        copy.name()
                .toLowerCase(Locale.ROOT)
                .endsWith(source.chosen().relation().name().toLowerCase(Locale.ROOT))
            ? ""
            : "Its copy is " + copy + ". ";
    return outcome("WRITTEN", rows, rows, 0, (renamed + doubt()).strip());
  }

  /**
   * If the rows may be the same, they are compared first, so that the copy need get no new files.
   */
  private Outcome.Table reload(String why, boolean maybeSame) {
    boolean widened = !pair.columnChanges.orElseThrow().retyped().isEmpty();
    DepartingRows departing;
    Consumer<Dataset<Row>> load =
        rows -> {
          if (widened) {
            copy.replace(rows, pair.columns, claim.loading());
          } else {
            addColumns();
            write(rows);
          }
        };
    if (maybeSame && !widened && pair.added().isEmpty()) {
      try (CachedFrames kept = new CachedFrames()) {
        CachedFrames.Counted all =
            readers.read(source.name(), pair.columns, source.shares(), kept::keep);
        if (Hashes.same(all.rows(), copy.rows(pair.columns), pair.columns)) {
          return unchanged(all.count(), true);
        }
        departing = new DepartingRows(pair);
        claim.takeToLoad();
        load.accept(all.rows());
      }
    } else {
      departing = new DepartingRows(pair);
      claim.takeToLoad();
      read(load);
    }
    long rows = release();
    return outcome(
        "RELOADED", rows, rows, departing.count(rows), "It was loaded again, since " + why + ".");
  }

  private Outcome.Table merge(Changes changes, long held) {
    Optional<Merge.Done> done = Optional.of(Merge.Done.NOTHING);
    Runnable prepare =
        () -> {
          claim.takeToMerge();
          addColumns();
        };
    if (changes.count() == 0 && changes.rows() == held) {
      prepare.run();
    } else {
      try (CachedFrames kept = new CachedFrames()) {
        done = new Merge(pair, readers, kept).run(changes, held, prepare);
      }
    }
    if (done.isEmpty()) {
      return reload("its keys and those of the copy do not add up", false);
    } else if (done.get().equals(Merge.Done.NOTHING) && pair.added().isEmpty()) {
      return unchanged(held, true);
    }
    claim.release(changes.rows());
    return outcome(
        "MERGED",
        changes.rows(),
        done.get().written(),
        done.get().deleted(),
        reason().map(why -> StringUtils.capitalize(why) + ".").orElse(""));
  }

  /** What has changed besides the rows. */
  private Optional<String> reason() {
    List<Leaf> attached = pair.attached;
    return Stream.concat(
            Stream.of(pair.added().fieldNames()).map(name -> "column \"" + name + "\" was added"),
            attached.stream()
                .limit(1)
                .map(
                    leaf ->
                        "partition "
                            + leaf.sql()
                            + (attached.size() == 1
                                ? " was attached"
                                : " and " + (attached.size() - 1) + " more were attached")))
        .reduce((one, other) -> one + ", and " + other);
  }

  private Outcome.Table unchanged(long rows, boolean renew) {
    if (renew) {
      claim.release(rows);
    }
    return outcome("UNCHANGED", rows, 0, 0, doubt());
  }

  private String doubt() {
    return source.doubt().map(why -> "Each run reads all of it, since " + why + ".").orElse("");
  }

  private boolean stale(SyncState earlier) {
    return !earlier.settled()
        || goal.moment().next() - earlier.moment().horizon() > RENEWAL
        || !earlier.choices().equals(goal.choices())
        || !earlier.options().equals(goal.options())
        || !earlier.memory().tables().equals(goal.memory().tables())
        || (remembers && !earlier.memory().equals(goal.memory()))
        || earlier.generation() != goal.generation()
        || !earlier.stamp().equals(goal.stamp());
  }

  private void addColumns() {
    Set<String> present = Set.of(copy.refresh().schema().fieldNames());
    StructField[] missing =
        Stream.of(pair.columns.fields())
            .filter(field -> !present.contains(field.name()))
            .toArray(StructField[]::new);
    if (missing.length > 0) {
      copy.add(new StructType(missing));
    }
  }

  private void read(Consumer<Dataset<Row>> action) {
    readers.read(
        source.name(),
        pair.columns,
        source.shares(),
        rows -> {
          action.accept(rows);
          return true;
        });
  }

  private void write(Dataset<Row> rows) {
    Table table = source.target().table();
    copy.overwrite(
        rows,
        pair.columns,
        table.bytes() < FILE_BYTES ? 0 : Math.max(1, table.rows() / (table.bytes() / FILE_BYTES)));
  }

  private long release() {
    long rows = copy.count();
    claim.release(rows);
    return rows;
  }

  private Outcome.Table outcome(String state, long rows, long moved, long deleted, String detail) {
    return new Outcome.Table(
        source.name(),
        state,
        source.strategy(),
        new Outcome.Amount(rows, 0, 0),
        new Outcome.Amount(moved, 0, 0),
        deleted,
        detail);
  }
}
