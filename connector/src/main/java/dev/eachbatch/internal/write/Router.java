package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** Chooses the {@link Routing} of a write that commits batch by batch. */
final class Router {
  private final WriteTarget target;
  private final Table table;
  private final List<String> written;

  /** Whether the write assigns a partition column, and so may move rows to other partitions. */
  private final boolean movesRows;

  /** The subtrees that a search for keys would go through, if the write can use one. */
  private final Optional<Subtrees> searched;

  Router(Session session, WriteTarget target, RowLayout layout) {
    this.target = target;
    this.table = target.table();
    this.written = layout.names();
    this.movesRows =
        table.partitionColumns().stream()
            .flatMap(
                each ->
                    table.column(each).isPresent() ? Stream.of(each) : SqlText.names(each).stream())
            .anyMatch(layout.assigned()::contains);
    // A rule cannot run inside WITH. A row cannot move out of a partition that the statement names.
    this.searched =
        Optional.of(new Subtrees(table.subtrees()))
            .filter(
                all ->
                    target.crowded() && target.operation().needsRow() && !target.facts().hasRules())
            .map(all -> movesRows ? all : all.splitToChange(session, table))
            .filter(subtrees -> subtrees.groups().size() > 1);
  }

  /**
   * Returns the cheapest routing that takes few locks; or, if none does, the one that takes fewest.
   */
  Routing choose(MatchSql match) {
    boolean inserts = target.operation() == Operation.INSERT;
    IndexCheck index = IndexCheck.of(table, target.options());
    Scope all =
        new Scope(table.name(), "true", inserts ? List.of() : index.statements(match.key()));
    List<Routing> ways =
        new ArrayList<>(List.of(new Routing.Whole(all, target.resolved().locks())));
    // An insert that leaves a column to its sequence keeps its order, which the numbers would show.
    boolean ordered =
        inserts
            && table.columns().stream()
                .anyMatch(
                    column ->
                        target.facts().hasSequence(column) && !written.contains(column.name()));
    if (target.crowded() && !ordered) {
      KeyRouting.of(table, all, match)
          .filter(way -> way.locks() < Leaf.locks(table.leaves()))
          .ifPresent(ways::add);
      searched.ifPresent(
          subtrees -> ways.add(SearchRouting.of(table, subtrees, index, match, movesRows)));
    }
    return Collections.min(
        ways, Comparator.comparingLong(way -> Math.max(way.locks(), Branch.CROWDED)));
  }

  /** Returns a scope for EXPLAIN that takes few locks. To check indexWhere, it must have rows. */
  Scope sample() {
    if (!target.crowded()) {
      return Scope.of(table.name(), "true");
    }
    return Scope.of(
        table.name(),
        new Subtrees(table.subtrees())
            .typical()
            .filter(branch -> target.options().has(Option.INDEX_WHERE))
            .map(Scope::condition)
            .orElse("false"));
  }
}
