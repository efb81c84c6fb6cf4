package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.Column;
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
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.throttle.RowRate;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/** Turns a request into partitions, by walking as much as it takes. */
public final class Planner {
  /** About 128 MiB, as Spark gives a task that reads files. */
  private static final long BATCHES_EACH = 32;

  private final Session session;
  private final ReadRequest request;
  private final ResolvedTable target;
  private final int parallelism;
  private final RowRate rate;
  private final long batchRows;

  /** The most rows that a statement fetches by another index, where each may cost a page. */
  private final long soughtRows;

  /** The last argument is how many tasks Spark runs at once. */
  public Planner(Session session, ReadRequest request, int parallelism) {
    this.session = session;
    this.request = request;
    this.parallelism = parallelism;
    this.target = request.path().target();
    this.rate =
        RowRate.among(target.options(), target.options().get(Option.NUM_PARTITIONS), parallelism);
    this.batchRows = rate.cap(request.batchRows());
    this.soughtRows = rate.cap(target.batchRows());
  }

  public ReadPlan plan() {
    return planning(
        () -> plan(ReadScope.pruned(session, request).unspoiled(session, request.misplaced())));
  }

  private ReadPlan plan(ReadScope scope) {
    AccessPath path = scope.path();
    IndexProbes probes = new IndexProbes(session, path);
    Optional<Range> single = Optional.empty();
    if (path.strategy() == Strategy.SINGLE) {
      single = Optional.of(new Range.Matching(List.of(probes.plainTerms(column -> true))));
    } else if (needsNoSnapshot(scope)) {
      return planned(
          scope, one(path.key().isPresent() ? Range.Keys.ALL : Range.Matching.ALL), true);
    } else if (!scope.crowded()) {
      single =
          probes
              .lookup(soughtRows)
              .map(rows -> scope.limited() ? rows : IndexProbes.halvable(rows, path.key()));
    }
    if (single.isPresent()) {
      return planned(scope, one(single.get()), false);
    } else if (scope.byLeaf()) {
      return branches(scope);
    }
    return path.strategy() == Strategy.PAGES ? pages(scope) : keys(scope);
  }

  /** The plan for batches that a caller has walked, at {@link #batchRows}. */
  public ReadPlan plan(List<? extends Range> batches) {
    ReadScope scope = ReadScope.everything(request);
    long locks =
        batches.stream()
            .mapToLong(batch -> batch.onlyLeaves().map(Leaf::locks).orElseGet(scope::locks))
            .max()
            .orElse(0);
    return planned(scope, Partition.group(batches, mostTasks(locks)), false);
  }

  /**
   * The plan that fetches these values, if an index finds their rows in few enough batches to beat
   * a walk. Unless they are values of the key, an update could move a row from one batch to
   * another: then one statement must do, or a snapshot.
   */
  public Optional<ReadPlan> plan(Range.Values values, boolean unique) {
    String column = values.lookupKey().parts().get(0).column().name();
    boolean steady =
        target.underSnapshot()
            || target.key().stream()
                .flatMap(key -> key.columns().stream())
                .anyMatch(c -> c.name().equals(column));
    return planning(
        () -> {
          ReadScope scope = ReadScope.pruned(session, request);
          IndexProbes probes = new IndexProbes(session, scope.path());
          if (scope.crowded()) {
            Optional<List<Partition>> partitions =
                steady
                    ? new BranchPlanner(session, scope, soughtRows)
                        .values(values, unique, mostTasks(branchLocks(scope)))
                    : Optional.empty();
            return partitions.map(found -> planned(scope, found, false));
          } else if (steady) {
            return probes
                .batches(values, unique, soughtRows)
                .map(
                    batches ->
                        planned(scope, Partition.group(batches, mostTasks(scope.locks())), false));
          }
          // A batch of the table's usual size beats a walk of all of it in smaller ones.
          long most =
              rate.limited() ? soughtRows : Math.max(soughtRows, target.table().batchRows());
          return probes.fitOneBatch(values, unique, Math.min(most, probes.affordable(soughtRows)))
              ? Optional.of(planned(scope, values.keys().isEmpty() ? List.of() : one(values), true))
              : Optional.empty();
        });
  }

  /** The plan of one statement, if all of the key fits a batch. */
  public Optional<ReadPlan> planWhole() {
    ReadScope scope = ReadScope.everything(request);
    return planning(
        () ->
            scope.crowded()
                    || walk(scope).walker(session).cut(Range.Keys.ALL, batchRows).rest().isPresent()
                ? Optional.empty()
                : Optional.of(planned(scope, one(Range.Keys.ALL), true)));
  }

  /** For each of that many tasks, which are given their ranges later. */
  public ReadSpec spec(long tasks) {
    Pruning none = Pruning.none(target.table());
    return spec(
        new ReadScope(
            request.path(), target.batchSettings().sorting(), none, List.of(), request.limit()),
        tasks,
        false);
  }

  /** A batch from the middle of a plan. */
  public Range typical(ReadPlan planned) {
    Partition middle = planned.partitions().get(planned.partitions().size() / 2);
    Range first = middle.batches().get(0);
    boolean walked =
        first instanceof Range.InBranch part ? part.walked() : planned.sampledRows().isEmpty();
    if (walked || !(first.inner() instanceof Range.Keys keys)) {
      return first;
    }
    BatchSql sql = planned.spec().sql().in(first);
    Range.Keys batch =
        new Walker(session, target.walkSettings(), sql.source(), requireNonNull(sql.key()))
            .cut(keys, batchRows)
            .batch();
    return first instanceof Range.InBranch part ? part.with(batch) : batch;
  }

  public long batchRows() {
    return batchRows;
  }

  private <T> T planning(Supplier<T> work) {
    try {
      return work.get();
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /** One statement shows one moment by itself. A user's SQL may be slow, and must stay halvable. */
  private boolean needsNoSnapshot(ReadScope scope) {
    Options options = target.options();
    return target.tiny()
        && target.opensSnapshot()
        && !options.asksForSnapshot()
        && !options.get(Option.STRATEGY).equals("pages")
        && !scope.source().hasUserSql();
  }

  private ReadPlan branches(ReadScope scope) {
    BranchPlanner planner = new BranchPlanner(session, scope, batchRows);
    long locks = branchLocks(scope);
    boolean few = scope.limit() <= batchRows || (scope.limited() && request.select().ordered());
    long batches =
        Leaf.rows(scope.leaves()) / batchRows + scope.pruning().kept().split().groups().size();
    ReadPlan planned =
        planned(
            scope, few ? planner.few() : planner.all(tasksFor(batches, mostTasks(locks))), false);
    return advised(
        planned,
        target.lockAdvice(
            locks,
            "To read them one at a time, grant SELECT on the partitions of a hash, and on the columns that the table is partitioned by."));
  }

  private long branchLocks(ReadScope scope) {
    return scope.pruning().kept().split().mostLocks();
  }

  private ReadPlan keys(ReadScope scope) {
    if (scope.limit() <= batchRows) {
      return planned(scope, List.of(Partition.unwalked(Range.Keys.ALL)), false);
    } else if (target.tiny()) {
      return planned(scope, one(Range.Keys.ALL), false);
    }
    KeySplit split = split(scope, walk(scope));
    ReadSpec spec = spec(scope, split.partitions().size(), false);
    String remedy =
        target.table().hasHeirs()
            ? "strategy=pages reads one heir at a time."
            : "A filter on the columns that it is partitioned by spares the others.";
    List<String> advice =
        Stream.of(
                scope.path().advice(),
                scope.path().oversized(split, batchRows),
                target.lockAdvice(scope.locks(), remedy))
            .flatMap(List::stream)
            .toList();
    return new ReadPlan(spec, split.partitions(), advice, split.sampledRows());
  }

  private KeySplit split(ReadScope scope, WalkSpec walk) {
    long most = mostTasks(scope.locks());
    if (scope.limited() && !walk.source().hasUserSql() && request.select().filters().isEmpty()) {
      // The walk goes only as far as the limit. The last task makes up for rows that vanish.
      long batches = (scope.limit() - 1) / batchRows + 1;
      return KeySplit.of(walk.walker(session).batches(Range.Keys.ALL, batchRows, batches), most);
    }
    long sampled = tasksFor(target.table().rows() / batchRows + 1, most);
    return KeySplit.of(
        session,
        target.table(),
        scope.leaves(),
        walk,
        Range.Keys.ALL,
        KeySplit.Sizes.of(walk, batchRows, sampled, most));
  }

  /** Left to choose, it makes whole rounds of tasks, each worth its connection. */
  private long tasksFor(long batches, long most) {
    Options options = target.options();
    boolean free = !options.has(Option.NUM_PARTITIONS) && !options.has(Option.BATCH_ROWS);
    long rounds = Math.max(1, batches / BATCHES_EACH / parallelism);
    return Math.max(1, Math.min(most, free ? Math.min(batches, rounds * parallelism) : batches));
  }

  private long mostTasks(long locksEach) {
    return target.mostTasks(rate.tasks(), locksEach);
  }

  private ReadPlan pages(ReadScope scope) {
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
    return advised(
        planned(scope, partitions, false),
        target.lockAdvice(locks, "To read them one at a time, grant SELECT on each."));
  }

  private WalkSpec walk(ReadScope scope) {
    return new WalkSpec(
        target.table().name(),
        scope.source(),
        scope.path().key().orElseThrow(),
        target.walkSettings());
  }

  private static List<Partition> one(Range range) {
    return List.of(new Partition(List.of(range), true));
  }

  private static ReadPlan advised(ReadPlan planned, List<String> more) {
    return new ReadPlan(
        planned.spec(),
        planned.partitions(),
        ListUtils.union(planned.advice(), more),
        planned.sampledRows());
  }

  private ReadPlan planned(ReadScope scope, List<Partition> partitions, boolean whole) {
    return new ReadPlan(
        spec(scope, partitions.size(), whole), partitions, scope.path().advice(), Optional.empty());
  }

  private ReadSpec spec(ReadScope scope, long tasks, boolean whole) {
    AccessPath path = scope.path();
    List<String> names = new ArrayList<>(request.columns().stream().map(Column::name).toList());
    if (request.select().ordered()) {
      path.key().orElseThrow().columns().stream()
          .filter(c -> !c.expression())
          .forEach(c -> names.add(c.name()));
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
        scope.spoilers(),
        ReadChecks.of(path, needed, request.columns(), scope.leaves()),
        whole,
        RowRate.of(target.options(), tasks));
  }
}
