package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.range.Cut;
import dev.eachbatch.internal.range.Key;
import dev.eachbatch.internal.range.KeyChoice;
import dev.eachbatch.internal.range.KeyPredicate;
import dev.eachbatch.internal.range.Partition;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.IndexSql;
import dev.eachbatch.internal.sql.KeySql;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.Source;
import dev.eachbatch.internal.walk.SampledSplits;
import dev.eachbatch.internal.walk.WalkSpec;
import dev.eachbatch.internal.walk.Walker;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Turns a request into partitions, by walking as much as it takes. */
public final class Planner {
  /** About 128 MiB, as Spark gives a task that reads files. */
  private static final long BATCHES_EACH = 32;

  private final Session session;
  private final ReadRequest request;
  private final AccessPath path;
  private final ResolvedTable target;
  private final IndexProbes probes;
  private final long mostPartitions;
  private final int parallelism;
  private final long batchRows;
  private final List<String> advice;
  private Source source;
  private Settings batchSettings;
  private long limit;
  private Optional<SampledSplits> splits = Optional.empty();

  /**
   * The partitions of a read, and what its user should know.
   *
   * @param splits present if the partitions come from a sample, and their tasks walk them
   */
  public record Planned(
      ReadSpec spec,
      List<Partition> partitions,
      List<String> advice,
      Optional<SampledSplits> splits) {}

  /**
   * A throttled read has no more partitions than can run at once, so that equal shares of its rate
   * add up to all of it; and no batch holds more than a second's share.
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
    Options options = target.options();
    Optional<Long> rate = options.find(Option.MAX_ROWS_PER_SECOND);
    long partitions = options.get(Option.NUM_PARTITIONS);
    this.mostPartitions = rate.isPresent() ? Math.min(partitions, parallelism) : partitions;
    this.batchRows =
        Math.min(
            target.batchRows(),
            rate.map(r -> Math.max(1, r / mostPartitions)).orElse(Long.MAX_VALUE));
    this.advice = path.advice();
    this.source = path.source();
    this.batchSettings = target.batchSettings();
    this.limit = request.limit();
  }

  public Planned plan() {
    try {
      if (probes.anyWithin(request.misplaced())) {
        limit = BatchSql.NO_LIMIT;
      }
      return planned(partitions());
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /** The plan for batches that a caller has walked, at {@link #batchRows}. */
  public Planned plan(List<Range.Keys> batches) {
    return planned(Partition.group(batches, mostPartitions));
  }

  /**
   * The plan that fetches these values, if an index finds their rows in few enough batches to beat
   * a walk. Unless they are values of the key, an update could move a row from one batch to
   * another: then one statement must do, or a snapshot.
   */
  public Optional<Planned> plan(Range.Values values, boolean unique) {
    String column = values.lookupKey().parts().get(0).column().name();
    boolean steady =
        target.underSnapshot()
            || target.key().stream()
                .flatMap(key -> key.columns().stream())
                .anyMatch(c -> c.name().equals(column));
    if (steady) {
      return probes
          .batches(values, unique, batchRows)
          .map(batches -> planned(Partition.group(batches, mostPartitions)));
    }
    // A batch of the table's usual size beats a walk of all of it in smaller ones.
    long most =
        target.options().has(Option.MAX_ROWS_PER_SECOND)
            ? batchRows
            : Math.max(batchRows, target.table().batchRows());
    return probes.fitOneBatch(values, unique, Math.min(most, probes.affordable(batchRows)))
        ? Optional.of(planned(values.keys().isEmpty() ? List.of() : one(values), true))
        : Optional.empty();
  }

  /** The plan of one statement, if all of the key fits a batch. */
  public Optional<Planned> planWhole() {
    try {
      Walker walker = new Walker(session, target.walkSettings(), source, path.key().orElseThrow());
      return walker.cut(Range.Keys.ALL, batchRows).rest().isPresent()
          ? Optional.empty()
          : Optional.of(planned(one(Range.Keys.ALL), true));
    } catch (PostgresException failure) {
      throw failure.whileRunning("Cannot plan a read of " + target.table().name());
    }
  }

  /** The job of each of that many tasks, which are given their ranges later. */
  public ReadSpec spec(int tasks) {
    batchSettings = batchSettings.sorting();
    return planned(Collections.nCopies(tasks, new Partition(List.of(), true))).spec();
  }

  /** A batch from the middle of a plan. */
  public Range typical(Planned planned) {
    Range middle = planned.partitions().get(planned.partitions().size() / 2).batches().get(0);
    return splits.isEmpty()
        ? middle
        : new Walker(session, target.walkSettings(), source, path.key().orElseThrow())
            .cut((Range.Keys) middle, batchRows)
            .batch();
  }

  public long batchRows() {
    return batchRows;
  }

  private List<Partition> partitions() {
    if (path.strategy() == Strategy.SINGLE) {
      return one(new Range.Matching(List.of(probes.plainTerms(column -> true))));
    }
    Optional<Range> lookup = probes.lookup(batchRows);
    if (lookup.isPresent()) {
      // As a range of the key, the same rows can be halved.
      List<List<KeyPredicate>> arms = ((Range.Matching) lookup.get()).alternatives();
      boolean ofKey =
          arms.size() == 1
              && path.key().filter(key -> key.narrowing().containsAll(arms.get(0))).isPresent()
              && limit == BatchSql.NO_LIMIT;
      return one(ofKey ? Range.Keys.ALL : lookup.get());
    }
    List<Leaf> leaves = prune();
    return path.strategy() == Strategy.PAGES
        ? pages(leaves)
        : keys(path.key().orElseThrow(), leaves);
  }

  private List<Partition> keys(Key key, List<Leaf> leaves) {
    if (limit <= batchRows) {
      return List.of(new Partition(List.of(Range.Keys.ALL), false));
    }
    // Without a filter, the walk need only go as far as a limit. If rows vanish meanwhile, the task
    // that has the rest of the key makes up for them.
    boolean filtered = source.hasUserSql() || !request.select().filters().isEmpty();
    Walker walker = new Walker(session, target.walkSettings(), source, key);
    boolean whole = filtered || limit == BatchSql.NO_LIMIT;
    List<Cut<Range.Keys>> cuts =
        walker.batches(
            Range.Keys.ALL,
            batchRows,
            whole ? keysBeforeSampling(key) / batchRows : (limit - 1) / batchRows + 1);
    Optional<Range.Keys> unwalked =
        cuts.isEmpty() ? Optional.of(Range.Keys.ALL) : cuts.get(cuts.size() - 1).rest();
    if (whole && unwalked.isPresent()) {
      splits =
          SampledSplits.of(
              session,
              target,
              new WalkSpec(target.table().name(), source, key, target.walkSettings()),
              leaves,
              Range.Keys.ALL,
              sampledPartitions());
      if (splits.isEmpty()) {
        cuts.addAll(walker.batches(unwalked.get(), batchRows, Long.MAX_VALUE));
      }
    }
    cuts.stream()
        .filter(Cut::oversized)
        .findFirst()
        .ifPresent(cut -> advice.add(oversized(key, cut.batch())));
    if (splits.isPresent()) {
      if (!key.unique() && cuts.stream().noneMatch(Cut::oversized)) {
        advice.add(
            "The key (%s) is not unique, and a value is never split: one with more than %d rows would be a larger batch. %s"
                .formatted(key, batchRows, tieBreaker(key)));
      }
      return splits.get().ranges().stream()
          .map(range -> new Partition(List.of(range), false))
          .toList();
    }
    List<Range.Keys> batches = cuts.stream().map(Cut::batch).toList();
    Optional<Range.Keys> rest = cuts.get(cuts.size() - 1).rest();
    if (rest.isEmpty()) {
      return Partition.group(batches, mostPartitions);
    }
    List<Partition> partitions = new ArrayList<>(Partition.group(batches, mostPartitions));
    Range.Keys last = (Range.Keys) partitions.remove(partitions.size() - 1).batches().get(0);
    partitions.add(new Partition(List.of(new Range.Keys(last.from(), RangeEnd.OPEN)), false));
    return partitions;
  }

  /**
   * The table's size says nothing of a narrowed key's, and only a walk finds the values that are
   * larger than a batch.
   */
  private long keysBeforeSampling(Key key) {
    return key.unique() && key.narrowing().isEmpty() && source.indexed().isEmpty()
        ? 0
        : SampledSplits.LARGE;
  }

  /**
   * Left to choose, it makes whole rounds of tasks, each large enough to be worth its connection.
   */
  private long sampledPartitions() {
    long batches = target.table().rows() / batchRows + 1;
    boolean free =
        !target.options().has(Option.NUM_PARTITIONS) && !target.options().has(Option.BATCH_ROWS);
    return Math.min(
        Math.min(mostPartitions, batches),
        free ? Math.max(1, batches / BATCHES_EACH / parallelism) * parallelism : mostPartitions);
  }

  private List<Partition> pages(List<Leaf> leaves) {
    List<Range> batches = new ArrayList<>();
    for (Leaf leaf : leaves) {
      Optional<Range.Pages> rest = Optional.of(new Range.Pages(leaf, 0, Range.Pages.END));
      while (rest.isPresent() && limit > batchRows) {
        Cut<Range.Pages> cut = Cut.of(rest.get(), batchRows, leaf.pages());
        batches.add(cut.batch());
        rest = cut.rest();
      }
      rest.ifPresent(batches::add);
    }
    if (batches.isEmpty()) {
      return one(Range.Matching.NONE);
    }
    return limit > batchRows
        ? Partition.group(batches, mostPartitions)
        : List.of(new Partition(batches, false));
  }

  /**
   * Keeps the read to the leaves that its filters allow. The walk gets their partition constraints,
   * which unlike the filters are true of every row that it meets, so that each step stays bounded.
   */
  private List<Leaf> prune() {
    Table table = target.table();
    List<KeyPredicate> terms = probes.plainTerms(table.partitionColumns()::contains);
    if (terms.stream().allMatch(term -> term.op() == Op.NOT_NULL) || source.distinct()) {
      return table.leaves();
    }

    String bounds = Conditions.pruning(Conditions.all(KeySql.terms(terms)), terms);
    List<Leaf> leaves = probes.leaves(bounds);
    Set<String> walked =
        path.key().stream()
            .flatMap(key -> key.narrowing().stream())
            .map(t -> t.column().name())
            .collect(toSet());
    if (path.strategy() == Strategy.INDEX
        && !terms.stream().allMatch(term -> walked.contains(term.column().name()))) {
      List<String> constraints =
          leaves.stream()
              .map(leaf -> leaf.constraint().isEmpty() ? "true" : leaf.constraint())
              .toList();
      String within = Conditions.pruning(Conditions.any(constraints), terms);
      // A hash partition's constraint prunes nothing.
      boolean prunes =
          leaves.size() < table.leaves().size() && probes.leaves(within).equals(leaves);
      source = source.narrowed(prunes ? List.of(within) : List.of(), List.of(bounds));
      batchSettings = source.hasUserSql() ? batchSettings : batchSettings.off("enable_bitmapscan");
    }
    return leaves;
  }

  private String oversized(Key key, Range.Keys batch) {
    return "One value of the key (%s) has more than %d rows, and a value is never split: batch %s is larger. %s"
        .formatted(key, batchRows, batch, tieBreaker(key));
  }

  private String tieBreaker(Key key) {
    List<String> tieBreaker =
        KeyChoice.best(target.table(), Index::walk).stream()
            .filter(Key::unique)
            .findFirst()
            .map(IndexSql::items)
            .orElse(List.of("<a unique column>"));
    List<String> items = Lists.concat(IndexSql.items(key), tieBreaker).stream().distinct().toList();
    return "Add a tie-breaker, key=%s%s"
        .formatted(
            String.join(", ", items),
            target.table().stored()
                ? ", with its index: " + IndexSql.create(target.table(), items) + ";"
                : ".");
  }

  private static List<Partition> one(Range range) {
    return List.of(new Partition(List.of(range), true));
  }

  private Planned planned(List<Partition> partitions) {
    return planned(partitions, false);
  }

  private Planned planned(List<Partition> partitions, boolean whole) {
    Key key = path.key().orElse(null);
    List<String> names = request.columns().stream().map(Column::name).toList();
    Stream<String> ordering =
        request.select().ordered()
            ? requireNonNull(key).columns().stream()
                .filter(c -> !c.expression())
                .map(KeyColumn::name)
            : Stream.of();
    Source needed = source.needing(Stream.concat(names.stream(), ordering).toList());
    ReadSpec spec =
        new ReadSpec(
            target.options(),
            target.table().name(),
            new BatchSql(needed, key, request.select()),
            target.walkSettings(),
            batchSettings,
            batchRows,
            limit,
            limit == BatchSql.NO_LIMIT ? List.of() : probes.within(request.misplaced()),
            ReadChecks.of(path, needed, request.columns()),
            whole,
            ReadSpec.nanosPerRow(target.options(), partitions.size()));
    return new Planned(spec, partitions, List.copyOf(advice), splits);
  }
}
