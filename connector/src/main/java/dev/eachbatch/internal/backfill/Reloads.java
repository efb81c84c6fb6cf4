package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Finds out, on the driver, whether a table whose files have changed still has the rows that a
 * backfill began on.
 */
record Reloads(Session session, Definition definition, LedgerSql ledger) {
  private static final long SAMPLED_PAGES = 1000;

  /** The table's leaves as they are now. */
  List<TextRow> leaves() {
    return session.rows(definition.table().settings(), StorageSql.leaves(table().oid()));
  }

  /**
   * Fails if rows were reloaded. Otherwise it returns the statements that note the new files in the
   * ledger.
   */
  List<String> review(LedgerEntry entry) {
    Map<Integer, Watch> watches = new TreeMap<>();
    entry
        .parts()
        .forEach(
            part ->
                Watch.of(part, table().oid())
                    .ifPresent(watch -> watches.put(part.number(), watch)));
    if (watches.isEmpty()) {
      reviewUnwatched(entry);
      return List.of();
    }
    List<Watch.Stored> now = leaves().stream().map(Watch.Stored::of).toList();
    Set<Watch.Stored> same = Set.copyOf(now);
    Map<Watch.Stored, Watch.Stored> changed = new HashMap<>();
    List<Watch.Stored> watched =
        watches.values().stream().flatMap(watch -> watch.leaves().stream()).distinct().toList();
    int emptied = 0;
    for (Watch.Stored old : watched.stream().filter(leaf -> !same.contains(leaf)).toList()) {
      Optional<Watch.Stored> found =
          now.stream()
              .filter(leaf -> leaf.oid() == old.oid())
              .findFirst()
              .or(() -> now.stream().filter(leaf -> leaf.slot().equals(old.slot())).findFirst());
      if (found.isEmpty()) {
        changed.put(old, new Watch.Stored(old.oid(), 0, old.slot()));
      } else if (found.get().oid() != old.oid() || old.file() == 0) {
        throw reloaded(
            "a partition of " + table().name() + " was replaced, or detached and attached again,");
      } else {
        emptied +=
            found.get().file() == old.file()
                    || watched.contains(found.get())
                    || hasRows(
                        old.oid(),
                        earlier(old, watches.values()),
                        turnovers(watches.values())
                            .noneMatch(began -> began.leaf() == old.oid() && began.loaded(session)))
                ? 0
                : 1;
        changed.put(old, found.get());
      }
    }
    // A load may be about to follow. Only a delete can have emptied the whole table itself.
    if (emptied > 0 && emptied == watched.size() && !(definition.work() instanceof Work.Delete)) {
      throw reloaded(table().name() + " was truncated");
    }
    List<String> statements = new ArrayList<>();
    watches.forEach(
        (number, watch) -> {
          List<Watch.Stored> leaves =
              watch.leaves().stream().map(leaf -> changed.getOrDefault(leaf, leaf)).toList();
          if (!leaves.equals(watch.leaves())) {
            statements.add(
                new WatchSql(ledger)
                    .merge(entry.id(), number, Json.write(Map.of("leaves", leaves))));
          }
        });
    return statements;
  }

  /**
   * Fails if, since the last run, the table's rows were deleted and inserted again, which leaves
   * its files as they were.
   */
  void reviewRows(LedgerEntry entry) {
    List<Watch> watches =
        entry.parts().stream().flatMap(part -> Watch.of(part, table().oid()).stream()).toList();
    Map<Long, Turnover> turnovers = new HashMap<>();
    turnovers(watches).forEach(began -> turnovers.put(began.leaf(), began));
    long start = session.link().nanos();
    List<String> earlier =
        watches.stream()
            .map(watch -> StorageSql.writtenBy(watch.transaction(), watch.snapshot()))
            .distinct()
            .toList();
    boolean updates = definition.work() instanceof Work.Update;
    for (Leaf leaf : table().leaves()) {
      Turnover began = turnovers.get(leaf.oid());
      if (began != null
          && table().hasCtid()
          && !leaf.busy()
          && kept(leaf, earlier, true).equals(Optional.of(false))
          && hasRowInRange(entry)
          && began.emptied(
              session,
              updates ? 0 : entry.changed(),
              updates ? Math.min(began.rows(), entry.changed()) : 0,
              start)) {
        throw reloaded(leaf.sql() + " was emptied and loaded again");
      }
    }
  }

  /** A table such as a queue may have only rows above the highest key by now, and those are new. */
  private boolean hasRowInRange(LedgerEntry entry) {
    return entry.parts().stream()
        .anyMatch(
            part ->
                definition
                    .table()
                    .in(definition.branchOf(part))
                    .walker(session)
                    .first(new Range.Keys(part.start(), part.rest().to()))
                    .isPresent());
  }

  /**
   * Whether a sample of the leaf has a row that meets one of these conditions. It is empty if it
   * has no row at all.
   */
  private Optional<Boolean> kept(Leaf leaf, List<String> earlier, boolean rewritten) {
    return session
        .rows(
            definition.table().settings(),
            StorageSql.keptRows(
                definition.table().source(), leaf, SAMPLED_PAGES, earlier, rewritten))
        .get(0)
        .find("kept")
        .map("t"::equals);
  }

  /**
   * Versions before 3 noted no files. A relation is born with its oid for a file, so one that still
   * has that was never truncated.
   */
  private void reviewUnwatched(LedgerEntry entry) {
    if (entry.batches() > 0
        && table().hasCtid()
        && entry.parts().stream().allMatch(part -> part.sweep().isEmpty())) {
      Set<Long> wanted =
          entry.parts().stream()
              .flatMap(part -> definition.leavesOf(part).stream())
              .map(Leaf::oid)
              .collect(toSet());
      leaves().stream()
          .map(Watch.Stored::of)
          .filter(leaf -> leaf.file() != leaf.oid() && wanted.contains(leaf.oid()))
          .forEach(leaf -> hasRows(leaf.oid(), List.of(new WatchSql(ledger).older()), true));
    }
  }

  private static Stream<Turnover> turnovers(Collection<Watch> watches) {
    return watches.stream().flatMap(watch -> watch.turnovers().stream());
  }

  private static List<String> earlier(Watch.Stored leaf, Collection<Watch> watches) {
    return watches.stream()
        .filter(watch -> watch.leaves().contains(leaf))
        .map(watch -> StorageSql.writtenBy(watch.transaction(), watch.snapshot()))
        .distinct()
        .toList();
  }

  /**
   * Whether a leaf that has another file has rows. It fails unless one of them meets a condition
   * that only earlier rows do, or was {@code rewritten} by an ALTER TABLE.
   */
  private boolean hasRows(long oid, List<String> earlier, boolean rewritten) {
    Optional<Leaf> leaf = table().leaves().stream().filter(each -> each.oid() == oid).findFirst();
    if (leaf.isEmpty() || !table().hasCtid()) {
      throw reloaded(table().name() + " was truncated or rewritten");
    }
    Optional<Boolean> kept = kept(leaf.get(), earlier, rewritten);
    if (kept.equals(Optional.of(false))) {
      throw reloaded(
          leaf.get().sql()
              + " was truncated and loaded again, or all its rows were written anew, as an ALTER TABLE may do,");
    }
    return kept.isPresent();
  }

  private EachBatchException reloaded(String what) {
    return Errors.changed(
        "Backfill \"%s\" cannot go on: %s since it began, so its position says nothing of the rows that are there now. restart() it to change every row. Only if they are the same rows, with its changes, run: %s;",
        ledger.name(), what, new WatchSql(ledger).forget());
  }

  private Table table() {
    return definition.target().table();
  }
}
