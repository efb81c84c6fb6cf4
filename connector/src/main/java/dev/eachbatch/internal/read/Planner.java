package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeySplit;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.throttle.RowRate;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Turns a read request into partitions, on the driver. It tries the cheapest shape first: one
 * statement, then branch by branch for a partitioned table, then ranges of pages or of keys.
 */
public final class Planner {
  /** A task gets about 128 MiB, as Spark gives a task that reads files. */
  private static final long BATCHES_PER_TASK = 32;

  private final Session session;
  private final ReadRequest request;
  private final ResolvedTable target;
  private final int parallelism;
  private final RowRate rate;
  private final long batchRows;

  /** The most rows that one statement looks up in an index, where each row may cost a page. */
  private final long lookupRows;

  /** The parallelism is how many tasks Spark runs at once. */
  public Planner(Session session, ReadRequest request, int parallelism) {
    this.session = session;
    this.request = request;
    this.parallelism = parallelism;
    this.target = request.path().target();
    Options options = target.options();
    this.rate = RowRate.among(options, options.get(Option.NUM_PARTITIONS), parallelism);
    this.batchRows = rate.cap(request.batchRows());
    this.lookupRows = rate.cap(target.batchRows());
  }

  public long batchRows() {
    return batchRows;
  }

  public ReadPlan plan() {
    return planning(
        () ->
            plan(
                ReadScope.pruned(session, request).withCheckedLimit(session, request.misplaced())));
  }

  private ReadPlan plan(ReadScope scope) {
    AccessPath path = scope.path();
    IndexProbes probes = new IndexProbes(session, path);
    if (path.strategy() == Strategy.SINGLE) {
      return planOf(scope, one(new Range.Matching(List.of(probes.plainTerms(column -> true)))));
    } else if (needsNoSnapshot(scope)) {
      return indivisible(scope, one(path.key().isPresent() ? Range.Keys.ALL : Range.Matching.ALL));
    }
    Optional<Range> lookup =
        scope.crowded() ? Optional.empty() : probes.lookup(lookupRows, scope.limited());
    if (lookup.isPresent()) {
      return planOf(scope, one(lookup.get()));
    } else if (scope.byLeaf()) {
      return byBranches(scope);
    }
    return path.strategy() == Strategy.PAGES ? byPages(scope) : byKeys(scope);
  }

  /** Plans batches that the caller has already cut to {@link #batchRows}. */
  public ReadPlan plan(List<? extends Range> batches) {
    ReadScope scope = ReadScope.everything(request);
    long locks = 0;
    for (Range batch : batches) {
      locks = Math.max(locks, batch.onlyLeaves().map(Leaf::locks).orElseGet(scope::locks));
    }
    return planOf(scope, Partition.group(batches, mostTasks(locks)));
  }

  /**
   * Plans to fetch only these values of a column, if an index makes that cheaper than a walk. An
   * update could move a row between two batches, so several are allowed only under a snapshot, or
   * if the column is part of the key.
   */
  public Optional<ReadPlan> plan(Range.Values values, boolean unique) {
    return planning(() -> plan(ReadScope.pruned(session, request), values, unique));
  }

  private Optional<ReadPlan> plan(ReadScope scope, Range.Values values, boolean unique) {
    String column = values.lookupKey().parts().get(0).column().name();
    List<KeyColumn> key = target.key().map(Key::columns).orElse(List.of());
    boolean divisible =
        target.underSnapshot() || key.stream().anyMatch(c -> c.name().equals(column));
    IndexProbes probes = new IndexProbes(session, scope.path());
    if (divisible) {
      boolean crowded = scope.crowded();
      long tasks = mostTasks(crowded ? scope.branchLocks() : scope.locks());
      Optional<? extends List<? extends Range>> batches =
          crowded
              ? new BranchPlanner(session, scope, lookupRows).forValues(values, unique)
              : probes.batches(values, unique, lookupRows);
      return batches.map(found -> planOf(scope, Partition.group(found, tasks)));
    }
    // One batch of the table's default size is cheaper than walking it all in smaller ones.
    long most = rate.limited() ? lookupRows : Math.max(lookupRows, target.table().batchRows());
    if (scope.crowded()
        || !probes.fitOneBatch(values, unique, Math.min(most, probes.affordable(lookupRows)))) {
      return Optional.empty();
    }
    return Optional.of(indivisible(scope, values.keys().isEmpty() ? List.of() : one(values)));
  }

  /** Plans a single statement, if the whole key fits in one batch. */
  public Optional<ReadPlan> planOneStatement() {
    ReadScope scope = ReadScope.everything(request);
    boolean fits =
        !scope.crowded()
            && planning(() -> walk(scope).walker(session).cut(Range.Keys.ALL, batchRows))
                .rest()
                .isEmpty();
    return fits ? Optional.of(indivisible(scope, one(Range.Keys.ALL))) : Optional.empty();
  }

  /** Returns the spec for that many tasks, which are given their ranges later. */
  public ReadSpec spec(long tasks) {
    Pruning none = Pruning.none(target.table());
    Settings settings = target.batchSettings().sorting();
    return spec(
        new ReadScope(request.path(), settings, none, List.of(), request.limit()), tasks, false);
  }

  /** Returns a batch from the middle of a plan, to show to the user. */
  public Range typical(ReadPlan plan) {
    Range first = plan.partitions().get(plan.partitions().size() / 2).batches().get(0);
    boolean walked =
        first instanceof Range.InBranch part ? part.walked() : plan.sampledRows().isEmpty();
    if (walked || !(first.inner() instanceof Range.Keys keys)) {
      return first;
    }
    BatchSql sql = plan.spec().sql().in(first);
    Walker walker =
        new Walker(session, target.walkSettings(), sql.source(), requireNonNull(sql.key()));
    Range.Keys batch = walker.cut(keys, batchRows).batch();
    return first instanceof Range.InBranch part ? part.with(batch) : batch;
  }

  private <T> T planning(Supplier<T> work) {
    try {
      return work.get();
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /**
   * A tiny table is read by one statement, which needs no snapshot to be consistent. That does not
   * apply with the user's SQL, which may be slow and so must remain halvable.
   */
  private boolean needsNoSnapshot(ReadScope scope) {
    Options options = target.options();
    boolean asked = options.asksForSnapshot() || options.get(Option.STRATEGY).equals("pages");
    return target.tiny() && target.opensSnapshot() && !asked && !scope.source().hasUserSql();
  }

  private ReadPlan byBranches(ReadScope scope) {
    BranchPlanner planner = new BranchPlanner(session, scope, batchRows);
    long locks = scope.branchLocks();
    boolean few = scope.limit() <= batchRows || (scope.limited() && request.select().ordered());
    long batches = Leaf.rows(scope.leaves()) / batchRows + scope.groups().size();
    List<Partition> partitions =
        few ? planner.forFewRows() : planner.forAllRows(tasksFor(batches, mostTasks(locks)));
    String remedy =
        "To read them one at a time, grant SELECT on the partitions of a hash, and on the columns that the table is partitioned by.";
    return planOf(scope, partitions).withAdvice(target.lockAdvice(locks, remedy));
  }

  private ReadPlan byPages(ReadScope scope) {
    List<Leaf> leaves = scope.leaves();
    long locks = PageRanges.locks(leaves);
    List<Partition> partitions;
    if (leaves.isEmpty()) {
      partitions = one(Range.Matching.NONE);
    } else if (scope.limit() <= batchRows) {
      partitions =
          List.of(new Partition(leaves.stream().<Range>map(Range.Pages::all).toList(), false));
    } else {
      partitions = Partition.group(PageRanges.of(leaves, batchRows), mostTasks(locks));
    }
    String remedy = "To read them one at a time, grant SELECT on each.";
    return planOf(scope, partitions).withAdvice(target.lockAdvice(locks, remedy));
  }

  private ReadPlan byKeys(ReadScope scope) {
    if (scope.limit() <= batchRows) {
      return planOf(scope, List.of(Partition.unwalked(Range.Keys.ALL)));
    } else if (target.tiny()) {
      return planOf(scope, one(Range.Keys.ALL));
    }
    KeySplit split = split(scope, walk(scope));
    ReadSpec spec = spec(scope, split.partitions().size(), false);
    String remedy =
        target.table().hasHeirs()
            ? "strategy=pages reads one heir at a time."
            : "A filter on the columns that it is partitioned by spares the others.";
    return new ReadPlan(spec, split.partitions(), scope.path().advice(), split.sampledRows())
        .withAdvice(scope.path().oversized(split, batchRows))
        .withAdvice(target.lockAdvice(scope.locks(), remedy));
  }

  private KeySplit split(ReadScope scope, WalkSpec walk) {
    long most = mostTasks(scope.locks());
    if (scope.limited() && !walk.source().hasUserSql() && request.select().filters().isEmpty()) {
      // The walk goes only as far as the limit. The last task makes up for rows that vanish.
      long batches = (scope.limit() - 1) / batchRows + 1;
      return KeySplit.of(walk.walker(session).batches(Range.Keys.ALL, batchRows, batches), most);
    }
    long sampled = tasksFor(target.table().rows() / batchRows + 1, most);
    KeySplit.Sizes sizes = KeySplit.Sizes.of(walk, batchRows, sampled, most);
    return KeySplit.of(session, target.table(), scope.leaves(), walk, Range.Keys.ALL, sizes);
  }

  /** Unless the user has sized the work, tasks come in whole rounds, each worth its connection. */
  private long tasksFor(long batches, long most) {
    Options options = target.options();
    boolean free = !options.has(Option.NUM_PARTITIONS) && !options.has(Option.BATCH_ROWS);
    long rounds = Math.max(1, batches / BATCHES_PER_TASK / parallelism);
    return Math.max(1, Math.min(most, free ? Math.min(batches, rounds * parallelism) : batches));
  }

  private long mostTasks(long locksEach) {
    return target.mostTasks(rate.tasks(), locksEach);
  }

  private WalkSpec walk(ReadScope scope) {
    Key key = scope.path().key().orElseThrow();
    return new WalkSpec(target.table().name(), scope.source(), key, target.walkSettings());
  }

  private static List<Partition> one(Range range) {
    return List.of(new Partition(List.of(range), true));
  }

  private ReadPlan planOf(ReadScope scope, List<Partition> partitions) {
    ReadSpec spec = spec(scope, partitions.size(), false);
    return new ReadPlan(spec, partitions, scope.path().advice(), Optional.empty());
  }

  private ReadPlan indivisible(ReadScope scope, List<Partition> partitions) {
    ReadSpec spec = spec(scope, partitions.size(), true);
    return new ReadPlan(spec, partitions, scope.path().advice(), Optional.empty());
  }

  private ReadSpec spec(ReadScope scope, long tasks, boolean indivisible) {
    AccessPath path = scope.path();
    List<String> names = new ArrayList<>(request.columns().stream().map(Column::name).toList());
    if (request.select().ordered()) {
      List<KeyColumn> key = path.key().orElseThrow().columns();
      key.stream().filter(column -> !column.expression()).map(KeyColumn::name).forEach(names::add);
    }
    Source needed = scope.source().needing(names);
    return new ReadSpec(
        target.options(),
        target.table().name(),
        new BatchSql(needed, path.key().orElse(null), request.selectFrom(needed)),
        target.walkSettings(),
        scope.settings(),
        batchRows,
        scope.limit(),
        scope.limitProbes(),
        ReadChecks.of(path, needed, request.columns(), scope.leaves()),
        indivisible,
        RowRate.of(target.options(), tasks));
  }
}
