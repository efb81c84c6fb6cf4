package dev.eachbatch.internal.read;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeySplit;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.catalog.IndexCatalog;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/**
 * Plans a partitioned table leaf by leaf. Small leaves are read whole, several to a statement. A
 * large one is walked by its task, and only one that is too large for a task is cut on the driver.
 */
final class BranchPlanner {
  /** Opening and planning a leaf costs as much as reading this many rows. */
  private static final long LEAF_ROWS = 500;

  private record BranchSize(Range range, long rows) {}

  private final Session session;
  private final ReadScope scope;
  private final AccessPath path;
  private final ResolvedTable target;
  private final IndexProbes probes;
  private final long batchRows;
  private final List<BranchSize> shares = new ArrayList<>();

  BranchPlanner(Session session, ReadScope scope, long batchRows) {
    this.session = session;
    this.scope = scope;
    this.path = scope.path();
    this.target = path.target();
    this.probes = new IndexProbes(session, path);
    this.batchRows = batchRows;
  }

  /** One task that goes from branch to branch, for as long as it wants rows. */
  List<Partition> few() {
    for (Subtrees group : scope.pruning().kept().split().groups()) {
      if (!lookUp(group.branch(), target.table().indexes())) {
        add(group.branch(), path.key(), false);
      }
    }
    return dealt(1);
  }

  /** At most that many tasks, of about equal work. */
  List<Partition> all(long tasks) {
    List<Branch> branches = new ArrayList<>();
    for (Subtrees group : scope.pruning().kept().split().groups()) {
      // Among few leaves, the caller has tried that for all at once.
      if (!scope.crowded() || !lookUp(group.branch(), target.table().indexes())) {
        group.groups(batchRows).forEach(part -> branches.add(part.branch()));
      }
    }
    Map<Long, List<Index>> own =
        ownIndexes(
            branches.stream()
                .filter(this::large)
                .map(Branch::leaves)
                .filter(leaves -> leaves.size() == 1)
                .map(leaves -> leaves.get(0))
                .toList());
    double fair = Math.max((double) batchRows, (double) Leaf.rows(scope.leaves()) / tasks);
    for (Branch branch : branches) {
      Optional<List<Index>> indexes =
          branch.leaves().stream().findFirst().map(leaf -> own.get(leaf.oid()));
      if (indexes.isPresent() && lookUp(branch, indexes.get())) {
        continue;
      }
      Optional<Key> key =
          indexes.flatMap(its -> ownKey(target.table().part(branch.leaves(), its))).or(path::key);
      long parts = Math.round(Leaf.rows(branch.leaves()) / fair);
      if (key.isPresent() && parts > 1) {
        split(branch, key.get(), parts);
      } else {
        add(branch, key, !large(branch));
      }
    }
    return dealt(tasks);
  }

  /** Fetches these values from each branch, if its index finds them in few batches. */
  Optional<List<Partition>> values(Range.Values values, boolean unique, long tasks) {
    for (Branch branch : scope.branches()) {
      Optional<List<Range.Values>> batches =
          probes.in(branch, List.of()).batches(values, unique, batchRows);
      if (batches.isEmpty()) {
        return Optional.empty();
      }
      batches
          .get()
          .forEach(
              batch ->
                  shares.add(new BranchSize(new Range.InBranch(branch, null, batch, true), 1)));
    }
    return Optional.of(Partition.group(shares.stream().map(BranchSize::range).toList(), tasks));
  }

  private boolean large(Branch branch) {
    return Leaf.rows(branch.leaves()) > batchRows;
  }

  /** Without a filter, no index of a leaf's own beats the table's unique key. */
  private Map<Long, List<Index>> ownIndexes(List<Leaf> leaves) {
    boolean settled =
        path.bounds().isEmpty()
            && path.alternatives().isEmpty()
            && target.key().filter(Key::unique).isPresent();
    boolean pages = target.options().get(Option.STRATEGY).equals("pages");
    return settled || pages || path.source().distinct() || leaves.isEmpty()
        ? Map.of()
        : IndexCatalog.ofLeaves(session, target.table(), leaves);
  }

  /** Only under a snapshot may a leaf be walked by another key than the table's. */
  private Optional<Key> ownKey(Table leaf) {
    boolean fixed = target.options().has(Option.KEY) || target.options().has(Option.INDEX_WHERE);
    boolean free = !fixed && target.underSnapshot();
    return target
        .key()
        .filter(key -> key.unique() || !free)
        .or(() -> KeyChoice.best(leaf, Index::walkable).stream().filter(key -> free).findFirst())
        .map(key -> new Narrowing(leaf, path.bounds()).choose(key, fixed, target.underSnapshot()))
        .filter(
            key ->
                path.key().isPresent()
                    || !key.narrowing().isEmpty()
                    || (target.key().isEmpty() && key.unique() && !leaf.scattered(key.first())));
  }

  private boolean lookUp(Branch branch, List<Index> indexes) {
    Optional<Range.Matching> rows =
        branch.leaves().isEmpty()
            ? Optional.empty()
            : probes.in(branch, indexes).lookup(Math.min(batchRows, target.batchRows()));
    rows.map(found -> scope.limited() ? found : IndexProbes.halvable(found, path.key()))
        .ifPresent(
            range ->
                shares.add(
                    new BranchSize(
                        new Range.InBranch(branch, path.key().orElse(null), range, true),
                        LEAF_ROWS * branch.leaves().size())));
    return rows.isPresent();
  }

  private void add(Branch branch, Optional<Key> key, boolean oneBatch) {
    if (key.isPresent()) {
      shares.add(
          new BranchSize(
              new Range.InBranch(branch, key.get(), Range.Keys.ALL, oneBatch),
              rows(branch.leaves())));
      return;
    }
    for (Range pages : PageRanges.of(branch.leaves(), batchRows)) {
      List<Leaf> leaves = pages.onlyLeaves().orElseThrow();
      shares.add(
          new BranchSize(pages, Math.min(rows(leaves), batchRows + LEAF_ROWS * leaves.size())));
    }
  }

  private void split(Branch branch, Key key, long parts) {
    WalkSpec walk =
        new WalkSpec(target.table().name(), path.source().in(branch), key, target.walkSettings());
    KeySplit split =
        KeySplit.of(
            session,
            target.table(),
            branch.leaves(),
            walk,
            Range.Keys.ALL,
            KeySplit.Sizes.of(walk, batchRows, parts, parts));
    long each = split.sampledRows().map(rows -> rows / split.partitions().size()).orElse(batchRows);
    for (Partition partition : split.partitions()) {
      partition
          .batches()
          .forEach(
              range ->
                  shares.add(
                      new BranchSize(
                          new Range.InBranch(branch, key, range, partition.walked()), each)));
    }
  }

  private static long rows(List<Leaf> leaves) {
    return Leaf.rows(leaves) + LEAF_ROWS * leaves.size();
  }

  /** Pages are checked against the snapshot's leaves, so only keys need the pruned partitions. */
  private List<Partition> dealt(long tasks) {
    scope.pruning().pruned().branches().stream()
        .filter(branch -> path.key().isPresent())
        .forEach(branch -> add(branch, path.key(), true));
    double total = shares.stream().mapToLong(BranchSize::rows).sum() + 1;
    Map<Long, List<Range>> runs = new TreeMap<>();
    long before = 0;
    for (BranchSize share : shares) {
      runs.computeIfAbsent(
              (long) ((before + share.rows() / 2.0) / total * tasks), task -> new ArrayList<>())
          .add(share.range());
      before += share.rows();
    }
    return runs.isEmpty()
        ? List.of(new Partition(List.of(Range.Matching.NONE), true))
        : runs.values().stream().map(run -> new Partition(run, false)).toList();
  }
}
