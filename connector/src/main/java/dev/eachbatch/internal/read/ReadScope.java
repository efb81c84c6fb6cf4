package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * How much of a table a read has to cover.
 *
 * @param path whose source prunes partitions
 * @param settings for its batches
 * @param spoilers queries for rows that void the limit
 * @param limit how many rows are enough
 */
record ReadScope(
    AccessPath path, Settings settings, Pruning pruning, List<String> spoilers, long limit) {
  static ReadScope everything(ReadRequest request) {
    ResolvedTable target = request.path().target();
    return new ReadScope(
        request.path(),
        target.batchSettings(),
        Pruning.none(target.table()),
        List.of(),
        request.limit());
  }

  /** Only the leaves that the filters allow. */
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
    // The walk gets the bounds of those leaves, which unlike the filters are true of every row that
    // it meets, so that each step stays bounded. A branch has its own.
    boolean whole = !scope.crowded() && !pruning.pruned().all().isEmpty();
    List<String> onWalk =
        ListUtils.union(
            pruning.onWalk(),
            whole ? List.of(Conditions.pruning(pruning.kept().condition(), terms)) : List.of());
    // An order holds a batch of keys to its index, and nothing holds one of pages to those.
    List<String> onBatches =
        ListUtils.union(
            pruning.byBounds(), path.key().isPresent() ? pruning.byFilters() : List.of());
    return new ReadScope(
        path.through(path.source().narrowed(onWalk, onBatches)),
        settings,
        pruning,
        List.of(),
        request.limit());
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

  /** What one statement on all of it takes. */
  long locks() {
    return path.target().table().stored() ? Leaf.locks(leaves()) : path.target().locks();
  }

  /**
   * Whether it is read branch by branch. A few leaves are not, if one batch or one order will do.
   */
  boolean byLeaf() {
    ResolvedTable target = path.target();
    boolean worthIt =
        !limited() && !path.source().distinct() && Leaf.rows(leaves()) > target.batchRows();
    return crowded() || (target.byLeaf() && worthIt);
  }

  /** Whether no statement may touch all of it. */
  boolean crowded() {
    return locks() > Branch.CROWDED && path.target().byLeaf();
  }

  /** With the limit, unless there is a row that Spark would sort elsewhere than the key does. */
  ReadScope unspoiled(Session session, List<List<ColumnConstraint>> misplaced) {
    if (misplaced.isEmpty()) {
      return this;
    }
    IndexProbes probes = new IndexProbes(session, path);
    List<String> queries =
        byLeaf()
            ? branches().stream()
                .flatMap(branch -> probes.in(branch, List.of()).within(misplaced).stream())
                .toList()
            : probes.within(misplaced);
    boolean spoiled = queries.stream().anyMatch(probes::finds);
    return new ReadScope(
        path,
        settings,
        pruning,
        spoiled ? List.of() : queries,
        spoiled ? BatchSql.NO_LIMIT : limit);
  }

  /** Branches of few locks that hold every wanted row, whatever is attached later. */
  List<Branch> branches() {
    return ListUtils.union(pruning.kept().split().branches(), pruning.pruned().branches());
  }
}
