package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * The part of a table that a read has to cover, after partition pruning.
 *
 * @param path the request's path, with the conditions that prune partitions
 * @param limitProbes queries that void a top-N's limit if they find a row
 * @param limit how many rows are enough
 */
record ReadScope(
    AccessPath path, Settings settings, Pruning pruning, List<String> limitProbes, long limit) {
  static ReadScope everything(ReadRequest request) {
    ResolvedTable target = request.path().target();
    return new ReadScope(
        request.path(),
        target.batchSettings(),
        Pruning.none(target.table()),
        List.of(),
        request.limit());
  }

  /** Returns the scope with only the leaves that the filters allow. */
  static ReadScope pruned(Session session, ReadRequest request) {
    AccessPath path = request.path();
    ResolvedTable target = path.target();
    List<KeyPredicate> terms =
        new IndexProbes(session, path).plainTerms(target.table().partitionColumns()::contains);
    Pruning pruning =
        Pruning.of(session, target.walkSettings(), target.table(), path.source(), terms);
    if (pruning.byBounds().isEmpty() && pruning.byFilters().isEmpty()) {
      return everything(request);
    }
    Settings settings =
        path.source().hasUserSql()
            ? target.batchSettings()
            : target.batchSettings().off("enable_bitmapscan");
    ReadScope scope = new ReadScope(path, settings, pruning, List.of(), request.limit());
    // The walk gets the kept leaves' bounds, not the filters: every row meets the bounds, so each
    // step stays bounded. A branch has bounds of its own.
    boolean whole = !scope.crowded() && !pruning.pruned().all().isEmpty();
    List<String> onWalk = new ArrayList<>(pruning.onWalk());
    if (whole) {
      onWalk.add(Conditions.pruning(pruning.kept().condition(), terms));
    }
    // Filters could draw in another index. ORDER BY prevents that for keys, but not for pages.
    List<String> onBatches =
        ListUtils.union(
            pruning.byBounds(), path.key().isPresent() ? pruning.byFilters() : List.of());
    AccessPath narrowed = path.withSource(path.source().narrowed(onWalk, onBatches));
    return new ReadScope(narrowed, settings, pruning, List.of(), request.limit());
  }

  Source source() {
    return path.source();
  }

  boolean limited() {
    return limit != BatchSql.NO_LIMIT;
  }

  List<Leaf> leaves() {
    Table table = path.target().table();
    return table.subtrees().isEmpty() ? table.leaves() : pruning.kept().leaves();
  }

  /** Returns the locks that one statement on the whole scope takes. */
  long locks() {
    return path.target().table().stored() ? Leaf.locks(leaves()) : path.target().locks();
  }

  /** Returns the kept partitions, in groups of few locks each. */
  List<Subtrees> groups() {
    return pruning.kept().split().groups();
  }

  long branchLocks() {
    return pruning.kept().split().mostLocks();
  }

  /** Returns whether to read branch by branch. A small or limited read does so only if crowded. */
  boolean byLeaf() {
    ResolvedTable target = path.target();
    boolean worthIt =
        !limited() && !path.source().distinct() && Leaf.rows(leaves()) > target.batchRows();
    return crowded() || (target.byLeaf() && worthIt);
  }

  /** Returns whether the scope has too many leaves for one statement to lock. */
  boolean crowded() {
    return locks() > Branch.CROWDED && path.target().byLeaf();
  }

  /** Drops a top-N's limit if the table has a value that Spark sorts differently from the key. */
  ReadScope withCheckedLimit(Session session, List<List<ColumnConstraint>> misplaced) {
    if (misplaced.isEmpty()) {
      return this;
    }
    IndexProbes probes = new IndexProbes(session, path);
    List<IndexProbes> parts =
        byLeaf() ? branches().stream().map(b -> probes.in(b, List.of())).toList() : List.of(probes);
    List<String> queries =
        parts.stream().flatMap(each -> each.queriesFor(misplaced).stream()).toList();
    return queries.stream().anyMatch(probes::finds)
        ? new ReadScope(path, settings, pruning, List.of(), BatchSql.NO_LIMIT)
        : new ReadScope(path, settings, pruning, queries, limit);
  }

  /** Returns branches of few locks each that cover every wanted row, even of later partitions. */
  List<Branch> branches() {
    return ListUtils.union(pruning.kept().split().branches(), pruning.pruned().branches());
  }
}
