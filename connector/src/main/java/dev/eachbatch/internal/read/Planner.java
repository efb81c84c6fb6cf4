package dev.eachbatch.internal.read;

import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.Cut;
import dev.eachbatch.internal.range.KeyPredicate;
import dev.eachbatch.internal.range.Partition;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.Source;
import dev.eachbatch.internal.throttle.RowRate;
import dev.eachbatch.internal.walk.KeySplit;
import dev.eachbatch.internal.walk.WalkSpec;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Turns a request into partitions, by walking as much as it takes. */
public final class Planner {
  /** About 128 MiB, as Spark gives a task that reads files. */
  private static final long BATCHES_EACH = 32;

  private final Session session;
  private final ReadRequest request;
  private final AccessPath path;
  private final ResolvedTable target;
  private final IndexProbes probes;
  private final ReadScope everything;
  private final int parallelism;
  private final RowRate rate;
  private final long mostPartitions;
  private final long batchRows;

  /**
   * The partitions of a read, and what its user should know.
   *
   * @param sampledRows present if the partitions come from a sample, and their tasks walk them
   */
  public record Planned(
      ReadSpec spec, List<Partition> partitions, List<String> advice, Optional<Long> sampledRows) {}

  /**
   * A throttled read has no more partitions than can run at once, so that equal shares of its rate
   * add up to all of it.
   *
   * @param parallelism how many tasks Spark runs at once
   */
  public Planner(Session session, ReadRequest request, int parallelism) {
    this.session = session;
    this.request = request;
    this.parallelism = parallelism;
    this.path = request.path();
    this.target = path.target();
    this.probes = new IndexProbes(session, path);
    this.everything =
        new ReadScope(
            path.source(), target.batchSettings(), target.table().leaves(), request.limit());
    long partitions = target.options().get(Option.NUM_PARTITIONS);
    this.rate = RowRate.of(target.options(), Math.min(partitions, parallelism));
    this.mostPartitions = rate.limited() ? rate.tasks() : partitions;
    this.batchRows = rate.cap(target.batchRows());
  }

  public Planned plan() {
    try {
      ReadScope scope = probes.anyWithin(request.misplaced()) ? everything.unlimited() : everything;
      Optional<Range> single =
          path.strategy() == Strategy.SINGLE
              ? Optional.of(new Range.Matching(List.of(probes.plainTerms(column -> true))))
              : probes.lookup(batchRows).map(rows -> halvable(rows, scope));
      if (single.isPresent()) {
        return planned(scope, one(single.get()), false);
      }
      ReadScope pruned = scope.pruned(probes);
      return path.strategy() == Strategy.PAGES
          ? planned(pruned, pages(pruned), false)
          : keys(pruned);
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /** The plan for batches that a caller has walked, at {@link #batchRows}. */
  public Planned plan(List<? extends Range> batches) {
    return planned(everything, Partition.group(batches, mostPartitions), false);
  }

  /**
   * The plan that fetches these values, if an index finds their rows in few enough batches to beat
   * a walk. Unless they are values of the key, an update could move a row from one batch to
   * another: then one statement must do, or a snapshot.
   */
  public Optional<Planned> plan(Range.Values values, boolean unique) {
    String column = values.lookupKey().parts().get(0).column().name();
    boolean ofKey =
        target.key().stream()
            .flatMap(key -> key.columns().stream())
            .anyMatch(c -> c.name().equals(column));
    if (ofKey || target.underSnapshot()) {
      return probes.batches(values, unique, batchRows).map(this::plan);
    }
    // A batch of the table's usual size beats a walk of all of it in smaller ones.
    long most = rate.limited() ? batchRows : Math.max(batchRows, target.table().batchRows());
    return probes.fitOneBatch(values, unique, Math.min(most, probes.affordable(batchRows)))
        ? Optional.of(planned(everything, values.keys().isEmpty() ? List.of() : one(values), true))
        : Optional.empty();
  }

  /** The plan of one statement, if all of the key fits a batch. */
  public Optional<Planned> planWhole() {
    try {
      return walk(path.source()).walker(session).cut(Range.Keys.ALL, batchRows).rest().isPresent()
          ? Optional.empty()
          : Optional.of(planned(everything, one(Range.Keys.ALL), true));
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /** For each of that many tasks, which are given their ranges later. */
  public ReadSpec spec(int tasks) {
    Settings sorting = target.batchSettings().sorting();
    return spec(new ReadScope(path.source(), sorting, List.of(), request.limit()), tasks, false);
  }

  /** A batch from the middle of a plan. */
  public Range typical(Planned planned) {
    Partition middle = planned.partitions().get(planned.partitions().size() / 2);
    return planned.sampledRows().isEmpty()
        ? middle.batches().get(0)
        : walk(planned.spec().sql().source()).walker(session).cut(middle.keys(), batchRows).batch();
  }

  public long batchRows() {
    return batchRows;
  }

  /** As a range of the key, the same rows can be halved. */
  private Range halvable(Range.Matching rows, ReadScope scope) {
    List<List<KeyPredicate>> arms = rows.alternatives();
    boolean ofKey =
        arms.size() == 1
            && path.key().filter(key -> key.narrowing().containsAll(arms.get(0))).isPresent();
    return ofKey && !scope.limited() ? Range.Keys.ALL : rows;
  }

  private Planned keys(ReadScope scope) {
    if (scope.limit() <= batchRows) {
      return planned(scope, List.of(Partition.unwalked(Range.Keys.ALL)), false);
    }
    KeySplit split = split(scope, walk(scope.source()));
    ReadSpec spec = spec(scope, split.partitions().size(), false);
    List<String> advice = Lists.concat(path.advice(), path.oversized(split, batchRows));
    return new Planned(spec, split.partitions(), advice, split.sampledRows());
  }

  private KeySplit split(ReadScope scope, WalkSpec walk) {
    if (scope.limited() && !walk.source().hasUserSql() && request.select().filters().isEmpty()) {
      // The walk goes only as far as the limit. The last task makes up for rows that vanish.
      long batches = (scope.limit() - 1) / batchRows + 1;
      return KeySplit.of(
          walk.walker(session).batches(Range.Keys.ALL, batchRows, batches), mostPartitions);
    }
    // The table's size says nothing of a narrowed key's, and only a walk finds oversized values.
    boolean plain =
        walk.key().unique()
            && walk.key().narrowing().isEmpty()
            && walk.source().indexed().isEmpty();
    long walkFirst = plain ? 0 : KeySplit.LARGE / batchRows;
    KeySplit.Sizes sizes =
        new KeySplit.Sizes(batchRows, walkFirst, sampledPartitions(), mostPartitions);
    return KeySplit.of(session, target.table(), scope.leaves(), walk, Range.Keys.ALL, sizes);
  }

  /** Left to choose, it makes whole rounds of tasks, each worth its connection. */
  private long sampledPartitions() {
    long batches = target.table().rows() / batchRows + 1;
    Options options = target.options();
    boolean free = !options.has(Option.NUM_PARTITIONS) && !options.has(Option.BATCH_ROWS);
    long rounds = Math.max(1, batches / BATCHES_EACH / parallelism);
    return Math.min(mostPartitions, free ? Math.min(batches, rounds * parallelism) : batches);
  }

  private List<Partition> pages(ReadScope scope) {
    boolean few = scope.limit() <= batchRows;
    List<Range> batches = new ArrayList<>();
    for (Leaf leaf : scope.leaves()) {
      Optional<Range.Pages> rest = Optional.of(new Range.Pages(leaf, 0, Range.Pages.END));
      while (rest.isPresent() && !few) {
        Cut<Range.Pages> cut = Cut.of(rest.get(), batchRows, leaf.pages());
        batches.add(cut.batch());
        rest = cut.rest();
      }
      rest.ifPresent(batches::add);
    }
    if (batches.isEmpty()) {
      return one(Range.Matching.NONE);
    }
    return few ? List.of(new Partition(batches, false)) : Partition.group(batches, mostPartitions);
  }

  private WalkSpec walk(Source source) {
    return new WalkSpec(
        target.table().name(), source, path.key().orElseThrow(), target.walkSettings());
  }

  private static List<Partition> one(Range range) {
    return List.of(new Partition(List.of(range), true));
  }

  private Planned planned(ReadScope scope, List<Partition> partitions, boolean whole) {
    return new Planned(
        spec(scope, partitions.size(), whole), partitions, path.advice(), Optional.empty());
  }

  private ReadSpec spec(ReadScope scope, int tasks, boolean whole) {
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
        new BatchSql(needed, path.key().orElse(null), request.select()),
        target.walkSettings(),
        scope.settings(),
        batchRows,
        scope.limit(),
        scope.limited() ? probes.within(request.misplaced()) : List.of(),
        ReadChecks.of(path, needed, request.columns()),
        whole,
        RowRate.of(target.options(), tasks));
  }
}
