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
 * Plans a read of a partitioned table, branch by branch. Small leaves are read whole, several to a
 * statement. A large leaf is walked by its task. Only a leaf that is too large for one task is cut
 * on the driver.
 */
final class BranchPlanner {
  /** Opening and planning a leaf costs about as much as reading this many rows. */
  private static final long LEAF_ROWS = 500;

  private record SizedRange(Range range, long rows) {}

  private final Session session;
  private final ReadScope scope;
  private final AccessPath path;
  private final ResolvedTable target;
  private final IndexProbes probes;
  private final long batchRows;
  private final List<SizedRange> pieces = new ArrayList<>();

  BranchPlanner(Session session, ReadScope scope, long batchRows) {
    this.session = session;
    this.scope = scope;
    this.path = scope.path();
    this.target = path.target();
    this.probes = new IndexProbes(session, path);
    this.batchRows = batchRows;
  }

  /** Plans one task that goes from branch to branch until it has reached its limit. */
  List<Partition> forFewRows() {
    for (Subtrees group : scope.groups()) {
      if (!lookUp(group.branch(), target.table().indexes())) {
        add(group.branch(), path.key(), false);
      }
    }
    return distribute(1);
  }

  /** Plans at most that many tasks, with about equal work. */
  List<Partition> forAllRows(long tasks) {
    List<Branch> branches = new ArrayList<>();
    for (Subtrees group : scope.groups()) {
      // Unless the table is crowded, the caller has already tried one lookup in all leaves.
      if (!scope.crowded() || !lookUp(group.branch(), target.table().indexes())) {
        group.groups(batchRows).forEach(part -> branches.add(part.branch()));
      }
    }
    Map<Long, List<Index>> own = ownIndexes(branches);
    double rowsPerTask = Math.max((double) batchRows, (double) Leaf.rows(scope.leaves()) / tasks);
    for (Branch branch : branches) {
      Optional<List<Index>> indexes =
          branch.leaves().stream().findFirst().map(leaf -> own.get(leaf.oid()));
      if (indexes.isPresent() && lookUp(branch, indexes.get())) {
        continue;
      }
      Optional<Key> key =
          indexes.flatMap(its -> ownKey(target.table().part(branch.leaves(), its))).or(path::key);
      long parts = Math.round(Leaf.rows(branch.leaves()) / rowsPerTask);
      if (key.isPresent() && parts > 1) {
        split(branch, key.get(), parts);
      } else {
        add(branch, key, !large(branch));
      }
    }
    return distribute(tasks);
  }

  /** Plans to fetch these values from each branch, if its index finds them in few batches. */
  Optional<List<Range>> forValues(Range.Values values, boolean unique) {
    List<Range> ranges = new ArrayList<>();
    for (Branch branch : scope.branches()) {
      var batches = probes.in(branch, List.of()).batches(values, unique, batchRows);
      if (batches.isEmpty()) {
        return Optional.empty();
      }
      batches.get().forEach(batch -> ranges.add(new Range.InBranch(branch, null, batch, true)));
    }
    return Optional.of(ranges);
  }

  private boolean large(Branch branch) {
    return Leaf.rows(branch.leaves()) > batchRows;
  }

  /** Loads the leaves' own indexes, unless none could beat the table's unique key. */
  private Map<Long, List<Index>> ownIndexes(List<Branch> branches) {
    List<Leaf> leaves =
        branches.stream()
            .filter(branch -> branch.leaves().size() == 1 && large(branch))
            .map(branch -> branch.leaves().get(0))
            .toList();
    boolean settled =
        path.bounds().isEmpty()
            && path.alternatives().isEmpty()
            && target.key().filter(Key::unique).isPresent();
    boolean pages = target.options().get(Option.STRATEGY).equals("pages");
    return settled || pages || path.source().distinct() || leaves.isEmpty()
        ? Map.of()
        : IndexCatalog.ofLeaves(session, target.table(), leaves);
  }

  /** Chooses a leaf's key. It may differ from the table's key only under a snapshot. */
  private Optional<Key> ownKey(Table leaf) {
    boolean fixed = target.options().has(Option.KEY) || target.options().has(Option.INDEX_WHERE);
    boolean free = !fixed && target.underSnapshot();
    return target
        .key()
        .filter(key -> key.unique() || !free)
        .or(() -> KeyChoice.best(leaf, Index::walkable).stream().filter(key -> free).findFirst())
        .map(key -> new Narrowing(leaf, path.bounds()).choose(key, fixed, target.underSnapshot()))
        .filter(key -> path.key().isPresent() || beatsPages(key, leaf));
  }

  private boolean beatsPages(Key key, Table leaf) {
    return !key.narrowing().isEmpty()
        || (target.key().isEmpty() && key.unique() && !leaf.scattered(key.first()));
  }

  /** Adds the branch as one statement and returns true, if indexes narrow it to a single batch. */
  private boolean lookUp(Branch branch, List<Index> indexes) {
    long most = Math.min(batchRows, target.batchRows());
    Optional<Range> range =
        branch.leaves().isEmpty()
            ? Optional.empty()
            : probes.in(branch, indexes).lookup(most, scope.limited());
    if (range.isPresent()) {
      add(
          new Range.InBranch(branch, path.key().orElse(null), range.get(), true),
          LEAF_ROWS * branch.leaves().size());
    }
    return range.isPresent();
  }

  private void add(Branch branch, Optional<Key> key, boolean oneBatch) {
    if (key.isPresent()) {
      add(new Range.InBranch(branch, key.get(), Range.Keys.ALL, oneBatch), rows(branch.leaves()));
      return;
    }
    for (Range pages : PageRanges.of(branch.leaves(), batchRows)) {
      List<Leaf> leaves = pages.onlyLeaves().orElseThrow();
      add(pages, Math.min(rows(leaves), batchRows + LEAF_ROWS * leaves.size()));
    }
  }

  private void add(Range range, long rows) {
    pieces.add(new SizedRange(range, rows));
  }

  private void split(Branch branch, Key key, long parts) {
    WalkSpec walk =
        new WalkSpec(target.table().name(), path.source().in(branch), key, target.walkSettings());
    KeySplit.Sizes sizes = KeySplit.Sizes.of(walk, batchRows, parts, parts);
    KeySplit split =
        KeySplit.of(session, target.table(), branch.leaves(), walk, Range.Keys.ALL, sizes);
    long each = split.sampledRows().map(rows -> rows / split.partitions().size()).orElse(batchRows);
    for (Partition partition : split.partitions()) {
      for (Range range : partition.batches()) {
        add(new Range.InBranch(branch, key, range, partition.walked()), each);
      }
    }
  }

  private static long rows(List<Leaf> leaves) {
    return Leaf.rows(leaves) + LEAF_ROWS * leaves.size();
  }

  /**
   * Deals the ranges out to tasks, in order. A read by key also covers the pruned branches, which
   * may gain partitions. A read by pages need not, since the snapshot guard checks its leaves.
   */
  private List<Partition> distribute(long tasks) {
    if (path.key().isPresent()) {
      scope.pruning().pruned().branches().forEach(branch -> add(branch, path.key(), true));
    }
    double total = pieces.stream().mapToLong(SizedRange::rows).sum() + 1;
    Map<Long, List<Range>> runs = new TreeMap<>();
    long before = 0;
    for (SizedRange piece : pieces) {
      long task = (long) ((before + piece.rows() / 2.0) / total * tasks);
      runs.computeIfAbsent(task, unused -> new ArrayList<>()).add(piece.range());
      before += piece.rows();
    }
    return runs.isEmpty()
        ? List.of(new Partition(List.of(Range.Matching.NONE), true))
        : runs.values().stream().map(run -> new Partition(run, false)).toList();
  }
}
