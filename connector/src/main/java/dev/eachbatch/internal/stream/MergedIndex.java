package dev.eachbatch.internal.stream;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.KeyIndex;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeyOrderSql;
import dev.eachbatch.internal.plan.walk.KeyQueries;
import dev.eachbatch.internal.plan.walk.Walker;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/**
 * A key's index, as one order across a table's partitions. Where they are too many to lock at once,
 * each branch is asked in a transaction of its own, and PostgreSQL sorts their answers.
 */
public final class MergedIndex {
  private final Session session;
  private final Settings settings;
  private final Source source;
  private final Key key;
  private final List<Branch> branches;
  private final KeyQueries queries;

  /** One for each branch, or one for the whole table. */
  private final List<WalkSql> scans;

  private final List<Walker> walkers;

  public MergedIndex(Session session, ResolvedTable target, Source source, Key key) {
    this.session = session;
    this.settings = target.walkSettings();
    this.source = source;
    this.key = key;
    this.branches = branches(target);
    this.queries = new KeyQueries(key);
    this.scans =
        branches.isEmpty()
            ? List.of(new WalkSql(source, key))
            : branches.stream().map(branch -> new WalkSql(source.in(branch), key)).toList();
    this.walkers =
        scans.stream().map(scan -> new Walker(session, settings, scan.source(), key)).toList();
  }

  /** None, if the table is taken whole. They hold every row, whatever is attached later. */
  private static List<Branch> branches(ResolvedTable target) {
    return target.table().crowded() && target.byLeaf()
        ? Subtrees.of(target.table()).branches()
        : List.of();
  }

  /** About the most locks that one of a stream's statements takes. */
  public static long locks(ResolvedTable target) {
    return branches(target).stream()
        .mapToLong(branch -> Leaf.locks(branch.leaves()))
        .max()
        .orElse(target.locks());
  }

  /** The batches of a run of keys, and where it ends. */
  public record Run(Range.Keys keys, List<Range> batches) {}

  /** The start of a range, with at most {@code mostRows} rows. */
  public Run run(Range.Keys range, long batchRows, long mostRows) {
    List<Range> batches = new ArrayList<>();
    if (branches.isEmpty()) {
      Optional<Range.Keys> rest = Optional.of(range);
      RangeEnd end = range.to();
      for (long left = mostRows; left > 0 && rest.isPresent(); left -= batchRows) {
        Cut<Range.Keys> cut =
            walkers.get(0).cut(rest.get(), Math.min(left, batchRows), left / batchRows);
        batches.add(cut.batch());
        end = cut.batch().to();
        rest = cut.rest();
      }
      return new Run(new Range.Keys(range.from(), end), batches);
    }
    Range.Keys keys = mostRows == Long.MAX_VALUE ? range : start(range, batchRows, mostRows);
    for (int i = 0; i < branches.size(); i++) {
      for (Cut<Range.Keys> cut : walkers.get(i).batches(keys, batchRows, Long.MAX_VALUE)) {
        batches.add(new Range.InBranch(branches.get(i), key, cut.batch(), true));
      }
    }
    return new Run(keys, batches);
  }

  /**
   * Merges the branches in steps. Each has its next step's end found ahead, and the least of those
   * is taken. Up to there, every other branch has less than one step beyond those that were taken.
   */
  private Range.Keys start(Range.Keys range, long batchRows, long mostRows) {
    long step = Math.max(1, Math.min(batchRows, mostRows / 4 / walkers.size()));
    Map<Walker, RangeEnd.Boundary> ahead = new LinkedHashMap<>();
    walkers.forEach(walker -> walker.at(range, step - 1).ifPresent(end -> ahead.put(walker, end)));
    long room = mostRows - walkers.size() * (step - 1);
    while (!ahead.isEmpty()) {
      Map.Entry<Walker, RangeEnd.Boundary> least =
          sorted(List.copyOf(ahead.entrySet()), Map.Entry::getValue, 1).get(0);
      Walker walker = least.getKey();
      RangeEnd end = least.getValue().past();
      room -= step;
      if (room < step) {
        return new Range.Keys(range.from(), end);
      }
      ahead.remove(walker);
      walker
          .at(new Range.Keys(end, range.to()), step - 1)
          .ifPresent(next -> ahead.put(walker, next));
    }
    return range;
  }

  Optional<RangeEnd.Boundary> first(Range.Keys range) {
    return least(range, 0);
  }

  /**
   * The least key that some branch has after {@code offset} of its own rows. So no branch has more
   * rows than that before it.
   */
  Optional<RangeEnd.Boundary> least(Range.Keys range, long offset) {
    List<RangeEnd.Boundary> found =
        walkers.stream()
            .flatMap(walker -> walker.find(range, offset).stream())
            .map(KeyIndex.FoundKey::boundary)
            .toList();
    return sorted(found, boundary -> boundary, 1).stream().findFirst();
  }

  /**
   * The first rows of a range: each has its key, and then whether it meets the condition, as {@code
   * met}.
   */
  List<TextRow> rows(Range.Keys range, int most, String condition) {
    List<TextRow> found =
        scans.stream()
            .flatMap(
                scan ->
                    queries
                        .rows(
                            query -> session.rows(settings, query),
                            StreamSql.last(scan, range, most, ", " + condition + " AS met"),
                            "met")
                        .stream())
            .toList();
    return sorted(found, row -> row.boundary(key.columns().size()), most);
  }

  /** Counts the rows of a range, up to about {@code most} in each branch. */
  long count(Range.Keys range, long most) {
    return scans.stream()
        .mapToLong(scan -> session.rows(settings, scan.count(range, most)).get(0).number("rows"))
        .sum();
  }

  private <T> List<T> sorted(List<T> items, Function<T, RangeEnd.Boundary> keys, int most) {
    if (branches.isEmpty() || items.size() < 2) {
      return items;
    }
    return session
        .rows(
            settings.sorting(),
            KeyOrderSql.first(source, key, items.stream().map(keys).toList(), most))
        .stream()
        .map(row -> items.get((int) row.number("place")))
        .toList();
  }
}
