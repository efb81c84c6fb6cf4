package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import org.apache.commons.collections4.ListUtils;

/**
 * Sees to it, on the driver, that a backfill which has passed all its keys has passed all its rows.
 * Its tasks stop when the table's files change, and the last check gives the ledger leave to say
 * done.
 */
record Completion(Session session, Definition definition, Ledger ledger) {
  /** Returns whether it has changed the ledger. It fails if the backfill can no longer be right. */
  boolean advance(LedgerEntry entry, Supplier<BackfillSpec> spec) {
    if (entry.done()) {
      return false;
    }
    try {
      List<String> statements =
          definition.sweep().isPresent() ? ofPages(entry, spec) : ofKeys(entry);
      if (!statements.isEmpty()) {
        ledger.write(statements);
      }
      return !statements.isEmpty();
    } catch (PostgresException failure) {
      throw failure.whileRunning(
          "Backfill \"%s\" cannot check %s"
              .formatted(ledger.sql().name(), definition.table().name()));
    }
  }

  private List<String> ofPages(LedgerEntry entry, Supplier<BackfillSpec> spec) {
    return entry.unfinished().isEmpty()
        ? new LeftoverRows(session, definition, spec.get()).delete(entry)
        : List.of();
  }

  private List<String> ofKeys(LedgerEntry entry) {
    Reloads reloads = new Reloads(session, definition, ledger.sql());
    long table = definition.target().table().oid();
    List<Watch> watches =
        entry.parts().stream().flatMap(part -> Watch.of(part, table).stream()).toList();
    List<String> noted = reloads.review(entry);
    if (!entry.unfinished().isEmpty()) {
      return watches.isEmpty() && entry.more().isPresent() ? begin(entry, reloads.leaves()) : noted;
    }
    if (watches.size() == entry.parts().size()
        && watches.stream().allMatch(watch -> watch.census() != null)) {
      MovedRows.of(definition)
          .ifPresent(moved -> moved.verify(session, definition, ledger.sql(), watches));
    }
    return ListUtils.union(noted, List.of(new WatchSql(ledger.sql()).checked(entry.id())));
  }

  /** A census is of use only from the first batch on. */
  private List<String> begin(LedgerEntry entry, List<TextRow> leaves) {
    Table table = definition.target().table();
    Map<Long, Long> sizes = new HashMap<>();
    entry.parts().stream()
        .flatMap(part -> definition.leavesOf(part).stream())
        .filter(leaf -> table.hasCtid())
        .forEach(
            leaf ->
                sizes.put(
                    leaf.oid(),
                    Math.min(
                        Leaf.rows(List.of(leaf)),
                        entry.sum(LedgerEntry.LedgerPartition::planned))));
    List<Turnover> turnovers = Turnover.of(session, sizes);
    Map<Integer, Census> censuses = new HashMap<>();
    LongSummaryStatistics newest = new LongSummaryStatistics();
    Optional<MovedRows> moved =
        MovedRows.of(definition)
            .filter(rows -> entry.batches() == 0 && !rows.repeat(session, definition));
    for (LedgerEntry.LedgerPartition part :
        moved.isPresent() ? entry.parts() : List.<LedgerEntry.LedgerPartition>of()) {
      Census census = new Census();
      censuses.put(part.number(), census);
      moved
          .get()
          .scan(
              session,
              definition.table().in(definition.branchOf(part)),
              part.rest(),
              null,
              sums -> {
                census.atStart(sums);
                sums.forEach(
                    row -> row.find("newest").map(Long::valueOf).ifPresent(newest::accept));
              });
    }
    List<String> statements = new ArrayList<>();
    WatchSql sql = new WatchSql(ledger.sql());
    for (LedgerEntry.LedgerPartition part :
        leaves.isEmpty() ? List.<LedgerEntry.LedgerPartition>of() : entry.parts()) {
      Set<Long> own =
          definition.leavesOf(part).stream()
              .filter(leaf -> leaf.pages() > 0)
              .map(Leaf::oid)
              .collect(toSet());
      Watch watch =
          new Watch(
              table.oid(),
              leaves.stream()
                  .map(Watch.Stored::of)
                  .filter(leaf -> own.contains(leaf.oid()))
                  .toList(),
              leaves.get(0).text("snapshot"),
              0,
              Optional.ofNullable(censuses.get(part.number())).map(Census::stored).orElse(null),
              newest.getCount() == 0 ? null : newest.getMax(),
              turnovers.stream().filter(each -> own.contains(each.leaf())).toList());
      // Every batch on a plain table checks all of it, so the last batch is the last check.
      statements.add(
          sql.begin(
              entry.id(),
              part.number(),
              table.oid(),
              Json.write(watch),
              table.kind() != Table.Kind.PLAIN));
    }
    return statements.isEmpty()
        ? statements
        : ListUtils.union(statements, List.of(sql.version(entry.id())));
  }
}
