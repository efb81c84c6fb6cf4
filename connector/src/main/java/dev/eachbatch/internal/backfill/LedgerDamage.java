package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.backfill.LedgerEntry.LedgerPartition;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.walk.KeyOrderSql;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Finds what keeps a ledger's entry from standing for each row once, and words it as an error. */
record LedgerDamage(LedgerSql ledger) {
  /** All that the entry shows by itself. */
  Optional<String> of(LedgerEntry entry) {
    List<LedgerPartition> parts = entry.parts();
    if (entry.replaced()) {
      return Optional.of(replaced(entry.table()));
    } else if (entry.partitions().filter(count -> count != parts.size()).isPresent()) {
      return damaged(
          "it has %d partitions, and began with %d"
              .formatted(parts.size(), entry.partitions().get()));
    } else if (parts.isEmpty()) {
      return Optional.empty();
    }
    // The key's text gives only a limit, since a name or an expression may have a comma of its own.
    int widest = parts.stream().mapToInt(part -> values(part.rest().to()).size()).max().orElse(1);
    int width = Math.min(entry.key().split(", ", -1).length, Math.max(1, widest));
    RangeEnd end = RangeEnd.OPEN;
    for (int i = 0; i < parts.size(); i++) {
      LedgerPartition part = parts.get(i);
      Optional<String> own = of(part, width);
      // Each branch has all the keys.
      if (i > 0
          && !part.branch().equals(parts.get(i - 1).branch())
          && end instanceof RangeEnd.Boundary top
          && top.after()) {
        end = RangeEnd.OPEN;
      }
      if (part.number() > i) {
        return missing(i);
      } else if (own.isPresent()) {
        return own;
      } else if (!part.start().equals(end)) {
        return damaged(
            "partition %d does not start where the keys before it end".formatted(part.number()));
      }
      end = part.rest().to();
    }
    // Only the last partition includes its end.
    return end instanceof RangeEnd.Boundary top && top.after()
        ? Optional.empty()
        : missing(parts.size());
  }

  /** Likewise of one partition, for a key of that many columns. */
  Optional<String> of(LedgerPartition part, int width) {
    boolean open = part.start().equals(RangeEnd.OPEN);
    RangeEnd next = part.rest().from();
    boolean unstarted = open && next.equals(RangeEnd.OPEN) && part.batches() == 0;
    boolean early = part.done() && !values(next).equals(values(part.rest().to()));
    String how =
        "partition %d is marked done, but has not reached its end".formatted(part.number());
    return count(part, "end_key", part.rest().to(), width)
        .or(() -> open ? Optional.empty() : count(part, "start_key", part.start(), width))
        .or(() -> unstarted ? Optional.empty() : count(part, "next_key", next, width))
        .or(() -> early ? damaged(how) : Optional.empty());
  }

  /** What only the key itself shows, and PostgreSQL's order of it. */
  Optional<String> of(LedgerEntry entry, Session session, Definition definition) {
    WalkSpec table = definition.table();
    Collection<List<LedgerPartition>> branches =
        entry.unfinished().stream().collect(groupingBy(LedgerPartition::branch)).values();
    return entry.parts().stream()
        .flatMap(part -> of(part, table.key().columns().size()).stream())
        .findFirst()
        .or(() -> foreign(entry, definition))
        .or(
            () ->
                branches.stream()
                    .flatMap(parts -> disorder(parts, session, table).stream())
                    .findFirst());
  }

  /** A branch's condition runs as SQL, with the runner's rights. */
  private Optional<String> foreign(LedgerEntry entry, Definition definition) {
    List<LedgerPartition> branched =
        entry.unfinished().stream().filter(part -> part.branch().isPresent()).toList();
    Predicate<Branch> trusted = branched.isEmpty() ? branch -> true : definition.trusts();
    return branched.stream()
        .filter(part -> !trusted.test(part.branch().orElseThrow()))
        .findFirst()
        .flatMap(
            part ->
                damaged(
                    "the branch of partition %d is no part of the table".formatted(part.number())));
  }

  String replaced(String table) {
    return "Backfill \"%s\" cannot go on: %s is not the table that it began on, which was dropped or renamed. restart() it to change every row of this one. Only if this one has the same rows, as after a restore, run: %s;"
        .formatted(ledger.name(), table, ledger.adopt(table));
  }

  Optional<String> damaged(String how) {
    return Optional.of(
        "Backfill \"%s\" is damaged in %s: %s. Restore its rows there, or restart() it, which changes every row again."
            .formatted(ledger.name(), ledger.backfills(), how));
  }

  private Optional<String> disorder(List<LedgerPartition> parts, Session session, WalkSpec table) {
    List<RangeEnd.Boundary> keys =
        parts.stream()
            .flatMap(part -> Stream.of(part.start(), part.rest().from(), part.rest().to()))
            .filter(RangeEnd.Boundary.class::isInstance)
            .map(RangeEnd.Boundary.class::cast)
            .toList();
    String sql = KeyOrderSql.misplaced(table.source(), table.key(), keys);
    try {
      return session.rows(table.settings().sorting(), sql).stream()
          .findFirst()
          .map(row -> new RangeEnd.Boundary(keys.get((int) row.number("place")).values(), false))
          .flatMap(key -> damaged("the key " + key + " is out of order"));
    } catch (PostgresException failure) {
      if (failure.state().startsWith("22")) {
        return damaged(String.valueOf(failure.getMessage()));
      }
      throw failure.during("Cannot plan a backfill of " + table.name());
    }
  }

  private Optional<String> missing(int partition) {
    return damaged("partition %d is missing".formatted(partition));
  }

  private Optional<String> count(LedgerPartition part, String column, RangeEnd edge, int width) {
    return values(edge).size() == width
        ? Optional.empty()
        : damaged(
            "partition %d has %d values in %s, and its key has %d"
                .formatted(part.number(), values(edge).size(), column, width));
  }

  private static List<?> values(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary ? boundary.values() : List.of();
  }
}
