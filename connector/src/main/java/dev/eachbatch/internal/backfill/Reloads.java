package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.Ledger;
import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.Watch;
import dev.eachbatch.internal.backfill.ledger.Watch.WatchedLeaf;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * Finds out, on the driver, whether the table still has the rows that a backfill began on. A
 * backfill's position says nothing of rows that were loaded since, even if they have the same keys.
 */
final class Reloads {
  private static final long SAMPLED_PAGES = 1000;

  /** An idle backend publishes its statistics after ten seconds. */
  private static final Duration COUNTER_DELAY = Duration.ofSeconds(11);

  /**
   * The result of a review.
   *
   * @param watch the table as it is now
   * @param changed whether the ledger should store that watch
   * @param error says that the table was reloaded, if it was
   */
  record Review(Watch watch, boolean changed, Optional<String> error) {}

  private final Session session;
  private final Definition definition;
  private final Ledger ledger;
  private final LedgerEntry entry;
  private final Table table;
  private final long start;

  Reloads(Session session, Definition definition, Ledger ledger, LedgerEntry entry) {
    this.session = session;
    this.definition = definition;
    this.ledger = ledger;
    this.entry = entry;
    this.table = definition.target().table();
    this.start = session.link().nanos();
  }

  /**
   * Looks for a reload that has given a leaf another file, as TRUNCATE does.
   *
   * @param byRows whether to look for a reload by DELETE and INSERT too, if no file has changed
   */
  Review review(boolean byRows) {
    Optional<Watch> stored = ledger.watch(entry).filter(watch -> watch.table() == table.oid());
    List<TextRow> rows =
        session.rows(definition.table().settings(), StorageSql.leaves(table.oid()));
    Map<Long, WatchedLeaf> now = new LinkedHashMap<>();
    long planned = entry.sum(LedgerPartition::planned);
    rows.forEach(
        row ->
            now.put(
                row.number("oid"),
                WatchedLeaf.of(
                    row, Math.min(planned, Leaf.rows(leaf(row.number("oid")).stream().toList())))));
    String snapshot = rows.isEmpty() ? "1:1:" : rows.get(0).text("snapshot");
    if (stored.isEmpty()) {
      List<WatchedLeaf> leaves = leavesWithRows(now);
      return new Review(
          new Watch(table.oid(), leaves, snapshot),
          true,
          reloadedUnwatched(leaves).map(this::error));
    }
    Watch old = stored.get();
    List<WatchedLeaf> leaves = old.leaves().stream().map(leaf -> successor(leaf, now)).toList();
    boolean changed = !leaves.equals(old.leaves());
    Optional<String> reload =
        changed ? reloadedFiles(old, leaves) : byRows ? reloadedRows(old) : Optional.empty();
    return new Review(new Watch(table.oid(), leaves, snapshot), changed, reload.map(this::error));
  }

  private List<WatchedLeaf> leavesWithRows(Map<Long, WatchedLeaf> now) {
    return entry.partitions().stream()
        .flatMap(partition -> definition.leavesOf(partition).stream())
        .filter(leaf -> leaf.pages() > 0)
        .map(Leaf::oid)
        .distinct()
        .flatMap(oid -> Stream.ofNullable(now.get(oid)))
        .toList();
  }

  /**
   * The same leaf if it has kept its file; or else that relation as it is now, or the one that has
   * taken its bounds.
   */
  private static WatchedLeaf successor(WatchedLeaf old, Map<Long, WatchedLeaf> now) {
    WatchedLeaf same = now.get(old.oid());
    if (same != null) {
      return same.file() == old.file() ? old : same;
    }
    return now.values().stream()
        .filter(leaf -> leaf.slot().equals(old.slot()))
        .findFirst()
        .orElse(old.gone());
  }

  private Optional<String> reloadedFiles(Watch watch, List<WatchedLeaf> leaves) {
    int emptied = 0;
    for (int i = 0; i < leaves.size(); i++) {
      WatchedLeaf old = watch.leaves().get(i);
      WatchedLeaf now = leaves.get(i);
      Optional<Leaf> leaf = leaf(now.oid()).filter(unused -> table.hasCtid());
      if (now.equals(old) || now.file() == 0) {
        continue;
      }
      if (now.oid() != old.oid() || old.file() == 0) {
        if (leaf.isEmpty() || wouldMissRows(leaf.get())) {
          return Optional.of(
              "a partition of " + table.name() + " was replaced, or detached and attached again,");
        }
      } else if (leaf.isEmpty()) {
        return Optional.of(table.name() + " was truncated or rewritten");
      } else {
        Optional<Boolean> kept =
            kept(leaf.get(), ListUtils.union(earlier(watch), rewrites(old, now)));
        if (kept.equals(Optional.of(false)) && wouldMissRows(leaf.get())) {
          return Optional.of(truncated(leaf.get()));
        }
        emptied += kept.isEmpty() ? 1 : 0;
      }
    }
    // A load may be about to follow. Only a delete can have emptied the whole table itself.
    return emptied == leaves.size() && !definition.work().deletes()
        ? Optional.of(table.name() + " was truncated")
        : Optional.empty();
  }

  /**
   * Conditions that a row was only written anew by an ALTER TABLE. That inserts no rows, so there
   * are none if the counters show a load. The first count may have lacked a load that had just
   * ended. SET LOGGED leaves no mark on any column.
   */
  private static List<String> rewrites(WatchedLeaf old, WatchedLeaf now) {
    boolean loaded =
        now.inserted() - Math.max(old.inserted(), old.deleted() + old.rows()) > old.rows() / 2;
    return loaded
        ? List.of()
        : List.of(old.logged() == now.logged() ? StorageSql.writtenByAlter(old.oid()) : "true");
  }

  /**
   * Looks for a leaf whose rows were deleted and inserted again, which leaves its file as it was.
   */
  private Optional<String> reloadedRows(Watch watch) {
    List<String> earlier = earlier(watch);
    for (WatchedLeaf old :
        table.hasCtid() && entry.batches() > 0 ? watch.leaves() : List.<WatchedLeaf>of()) {
      Optional<Leaf> leaf = leaf(old.oid()).filter(found -> old.file() != 0 && !found.busy());
      if (leaf.isPresent()
          && kept(
                  leaf.get(),
                  ListUtils.union(earlier, List.of(StorageSql.writtenByAlter(old.oid()))))
              .equals(Optional.of(false))
          // A table such as a queue may have only rows above the top key by now, and those are new.
          && hasRow(leaf.get(), LedgerPartition::passed)
          && mostlyDeleted(old)) {
        return Optional.of(leaf.get().sql() + " was emptied and loaded again");
      }
    }
    return Optional.empty();
  }

  /**
   * Whether others have deleted most of a leaf's rows, rather than updated them. Only PostgreSQL's
   * counters tell.
   */
  private boolean mostlyDeleted(WatchedLeaf old) {
    boolean updates =
        definition.work() instanceof Work.Update
            || (definition.work() instanceof Work.InRounds rounds && !rounds.deletes());
    long ownDeleted = updates ? 0 : entry.changed();
    long ownUpdated = updates ? Math.min(old.rows(), entry.changed()) : 0;
    while (true) {
      WatchedLeaf now =
          session.rows(StorageSql.leaves(old.oid())).stream()
              .filter(row -> row.number("oid") == old.oid())
              .findFirst()
              .map(row -> WatchedLeaf.of(row, 0))
              .orElse(old);
      if (now.deleted() - old.deleted() - ownDeleted > Math.max(0, old.rows() - ownDeleted) / 2) {
        return true;
      } else if (now.updated() - old.updated() - ownUpdated > old.rows() / 2
          || session.link().since(start).compareTo(COUNTER_DELAY) > 0) {
        return false;
      }
      session.link().pause(Throttles.POLL);
    }
  }

  /**
   * Versions before 3 noted no files. A relation is born with its oid for a file, so one that still
   * has that was never truncated.
   */
  private Optional<String> reloadedUnwatched(List<WatchedLeaf> leaves) {
    return leaves.stream()
        .filter(
            now ->
                !entry.watched()
                    && entry.batches() > 0
                    && table.hasCtid()
                    && now.file() != now.oid())
        .flatMap(now -> leaf(now.oid()).stream())
        .filter(
            leaf ->
                kept(
                        leaf,
                        List.of(
                            ledger.sql().writtenBeforeProgress(),
                            StorageSql.writtenByAlter(leaf.oid())))
                    .equals(Optional.of(false)))
        .filter(this::wouldMissRows)
        .findFirst()
        .map(Reloads::truncated);
  }

  /**
   * Whether a leaf has rows that no batch is yet to reach: behind a position, or above the top key.
   */
  private boolean wouldMissRows(Leaf leaf) {
    return hasRow(leaf, LedgerPartition::passed)
        || hasRow(
            leaf,
            partition ->
                Optional.of(partition.rest().to())
                    .filter(end -> end instanceof RangeEnd.Boundary top && top.after())
                    .map(top -> new Range.Keys(top, RangeEnd.OPEN)));
  }

  /** Whether a leaf has a row in this range of any partition that works in the leaf. */
  private boolean hasRow(Leaf leaf, Function<LedgerPartition, Optional<Range.Keys>> range) {
    String condition =
        "tableoid = '%d'".formatted(leaf.oid())
            + (leaf.direct() || leaf.constraint().isEmpty()
                ? ""
                : " AND (" + leaf.constraint() + ")");
    Walker walker =
        definition
            .table()
            .in(
                Optional.of(
                    new Branch(
                        leaf.direct() ? leaf.sql() : table.sql(), "", condition, List.of(leaf))))
            .walker(session);
    return entry.partitions().stream()
        .filter(
            partition ->
                definition.leavesOf(partition).stream().anyMatch(own -> own.oid() == leaf.oid()))
        .anyMatch(partition -> range.apply(partition).flatMap(walker::first).isPresent());
  }

  /** Conditions that a row was written while the watched files were known to be in place. */
  private List<String> earlier(Watch watch) {
    return Stream.concat(
            Stream.of(StorageSql.writtenBefore(watch.snapshot())),
            entry.partitions().stream()
                .flatMap(partition -> StorageSql.writtenByLastBatch(partition).stream()))
        .toList();
  }

  /**
   * Whether a sample of the leaf has a row that meets one of these conditions; empty if it has no
   * row at all.
   */
  private Optional<Boolean> kept(Leaf leaf, List<String> conditions) {
    return session
        .rows(
            definition.table().settings(),
            StorageSql.keptRows(definition.table().source(), leaf, SAMPLED_PAGES, conditions))
        .get(0)
        .find("kept")
        .map("t"::equals);
  }

  private Optional<Leaf> leaf(long oid) {
    return table.leaves().stream().filter(leaf -> leaf.oid() == oid).findFirst();
  }

  private static String truncated(Leaf leaf) {
    return leaf.sql()
        + " was truncated and loaded again, or all its rows were written anew, as an ALTER TABLE may do,";
  }

  private String error(String what) {
    return "Backfill \"%s\" cannot go on: %s since it began, so its position says nothing of the rows that are there now. restart() it to change every row. Only if they are the same rows, with its changes, run: %s;"
        .formatted(ledger.sql().name(), what, ledger.sql().acceptReload());
  }
}
