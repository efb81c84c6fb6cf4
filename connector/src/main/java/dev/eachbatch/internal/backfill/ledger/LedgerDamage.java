package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.walk.KeyOrderSql;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Finds what keeps a ledger's entry from standing for each row once, and words it as an error. */
public record LedgerDamage(LedgerSql ledger) {
  /** The damage that the entry shows by itself, with no knowledge of the key. */
  Optional<String> of(LedgerEntry entry) {
    List<LedgerPartition> partitions = entry.partitions();
    if (entry.replaced()) {
      return Optional.of(
          "Backfill \"%s\" cannot go on: %s".formatted(ledger.name(), replaced(entry.table())));
    } else if (entry.enteredPartitions().filter(count -> count != partitions.size()).isPresent()) {
      return Optional.of(
          damaged(
              "it has %d partitions, and began with %d"
                  .formatted(partitions.size(), entry.enteredPartitions().get())));
    }
    // The key's text gives only a limit, since a name or an expression may have a comma of its own.
    int widest =
        partitions.stream()
            .mapToInt(partition -> values(partition.rest().to()).size())
            .max()
            .orElse(1);
    int width = Math.min(entry.definition().key().split(", ", -1).length, Math.max(1, widest));
    return gap(partitions, width).map(this::damaged);
  }

  /** The damage in one partition, for a key of that many columns. */
  public Optional<String> of(LedgerPartition partition, int width) {
    return fault(partition, width).map(this::damaged);
  }

  /**
   * The damage that only the table's key shows, and PostgreSQL's order of it.
   *
   * @param trusted whether a branch is one of the table's. Its condition runs as SQL, with the
   *     runner's rights.
   */
  public Optional<String> of(
      LedgerEntry entry, Session session, WalkSpec table, Predicate<Branch> trusted) {
    return entry.partitions().stream()
        .flatMap(partition -> fault(partition, table.key().columns().size()).stream())
        .findFirst()
        .or(
            () ->
                entry.unfinished().stream()
                    .filter(partition -> !partition.branch().stream().allMatch(trusted))
                    .findFirst()
                    .map(
                        partition ->
                            "the branch of partition %d is no part of the table"
                                .formatted(partition.number())))
        .or(
            () ->
                entry.unfinished().stream()
                    .collect(groupingBy(LedgerPartition::branch))
                    .values()
                    .stream()
                    .flatMap(partitions -> disorder(partitions, session, table).stream())
                    .findFirst())
        .map(this::damaged);
  }

  /** Says that another table has the name, and what can be done. */
  public String replaced(String table) {
    return "%s is not the table that it began on, which was dropped or renamed. restart() it to change every row of this one. Only if this one has the same rows, as after a restore, run: %s;"
        .formatted(table, ledger.adopt(table));
  }

  public String damaged(String how) {
    return "Backfill \"%s\" is damaged in %s: %s. Restore its rows there, or restart() it, which changes every row again."
        .formatted(ledger.name(), ledger.backfills(), how);
  }

  /** Says how the partitions fail to cover the keys from the first to the top, each once. */
  private static Optional<String> gap(List<LedgerPartition> partitions, int width) {
    RangeEnd end = RangeEnd.OPEN;
    for (int i = 0; i < partitions.size(); i++) {
      LedgerPartition partition = partitions.get(i);
      Optional<String> own = fault(partition, width);
      // Each branch has all the keys, and only its last partition includes its end.
      if (i > 0 && !partition.branch().equals(partitions.get(i - 1).branch()) && included(end)) {
        end = RangeEnd.OPEN;
      }
      if (partition.number() > i) {
        return Optional.of("partition %d is missing".formatted(i));
      } else if (own.isPresent()) {
        return own;
      } else if (!partition.start().equals(end)) {
        return Optional.of(
            "partition %d does not start where the keys before it end"
                .formatted(partition.number()));
      }
      end = partition.rest().to();
    }
    return partitions.isEmpty() || included(end)
        ? Optional.empty()
        : Optional.of("partition %d is missing".formatted(partitions.size()));
  }

  private static Optional<String> fault(LedgerPartition partition, int width) {
    boolean first = partition.start().equals(RangeEnd.OPEN);
    RangeEnd next = partition.rest().from();
    Map<String, RangeEnd> keys = new LinkedHashMap<>(Map.of("end_key", partition.rest().to()));
    if (!first) {
      keys.put("start_key", partition.start());
    }
    if (!first
        || !next.equals(RangeEnd.OPEN)
        || (partition.batches() > 0 && partition.checklistOpen().isEmpty())) {
      keys.put("next_key", next);
    }
    partition.checklistRange().ifPresent(cut -> keys.put("checklist_end", cut.batch().to()));
    for (Map.Entry<String, RangeEnd> key : keys.entrySet()) {
      int size = values(key.getValue()).size();
      if (size != width) {
        return Optional.of(
            "partition %d has %d values in %s, and its key has %d"
                .formatted(partition.number(), size, key.getKey(), width));
      }
    }
    return partition.done() && !values(next).equals(values(partition.rest().to()))
        ? Optional.of(
            "partition %d is marked done, but has not reached its end"
                .formatted(partition.number()))
        : Optional.empty();
  }

  private static Optional<String> disorder(
      List<LedgerPartition> partitions, Session session, WalkSpec table) {
    List<RangeEnd.Boundary> keys =
        partitions.stream()
            .flatMap(
                partition ->
                    Stream.of(
                        partition.start(),
                        partition.rest().from(),
                        partition.row().edge("checklist_end"),
                        partition.rest().to()))
            .filter(RangeEnd.Boundary.class::isInstance)
            .map(RangeEnd.Boundary.class::cast)
            .toList();
    try {
      return session
          .rows(
              table.settings().sorting(), KeyOrderSql.misplaced(table.source(), table.key(), keys))
          .stream()
          .findFirst()
          .map(row -> new RangeEnd.Boundary(keys.get((int) row.number("place")).values(), false))
          .map(key -> "the key " + key + " is out of order");
    } catch (PostgresException failure) {
      if (failure.state().startsWith("22")) {
        return Optional.of(String.valueOf(failure.getMessage()));
      }
      throw failure.during("Cannot plan a backfill of " + table.name());
    }
  }

  private static boolean included(RangeEnd end) {
    return end instanceof RangeEnd.Boundary top && top.after();
  }

  private static List<?> values(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary ? boundary.values() : List.of();
  }
}
