package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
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
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Chooses the {@link Routing} of a write that commits batch by batch. */
final class Router {
  private final WriteTarget target;
  private final Table table;
  private final List<String> written;

  /** Whether the write assigns a partition column, and so may move rows to other partitions. */
  private final boolean movesRows;

  /** The subtrees that a search for keys would go through, if the write can use one. */
  private final Subtrees searched;

  Router(Session session, WriteTarget target, RowLayout layout) {
    this.target = target;
    this.table = target.table();
    this.written = layout.names();
    Set<String> partitionInputs = new HashSet<>(table.partitionColumns());
    table.partitionColumns().stream()
        .filter(each -> table.column(each).isEmpty())
        .forEach(expression -> partitionInputs.addAll(SqlText.names(expression)));
    this.movesRows = !Collections.disjoint(partitionInputs, layout.assigned());
    // A rule cannot run inside WITH. A row cannot move out of a partition that the statement names.
    boolean searches =
        target.crowded() && target.operation().needsRow() && !target.facts().hasRules();
    Subtrees all = new Subtrees(searches ? table.subtrees() : List.of());
    this.searched = movesRows ? all : all.splitToChange(session, table);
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
    Stream<Column> leftOut =
        table.columns().stream().filter(each -> !written.contains(each.name()));
    if (target.crowded() && !(inserts && leftOut.anyMatch(target.facts()::hasSequence))) {
      KeyRouting.of(table, all, match).ifPresent(ways::add);
    }
    if (searched.groups().size() > 1) {
      ways.add(SearchRouting.of(table, searched, index, match, movesRows));
    }
    return Collections.min(
        ways, Comparator.comparingLong(way -> Math.max(way.locks(), Branch.CROWDED)));
  }

  /** Returns a scope for EXPLAIN that takes few locks. To check indexWhere, it must have rows. */
  Scope sample() {
    Optional<Branch> typical =
        target.options().has(Option.INDEX_WHERE)
            ? new Subtrees(table.subtrees()).typical()
            : Optional.empty();
    return Scope.of(
        table.name(), target.crowded() ? typical.map(Scope::condition).orElse("false") : "true");
  }
}
