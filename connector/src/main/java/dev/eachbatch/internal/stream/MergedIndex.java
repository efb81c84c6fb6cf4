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
 * A key's index, seen as one order across all partitions of a table. If they are too many to lock
 * at once, each branch is queried in its own transaction, and PostgreSQL sorts the answers.
 */
public final class MergedIndex {
  private final Session session;
  private final Settings settings;
  private final Source source;
  private final Key key;
  private final List<Branch> branches;
  private final KeyQueries queries;

  /** There is a scan and a walker for each branch, or one of each for the whole table. */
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

  /** Returns branches that cover every row, even of later partitions; none if one scan will do. */
  private static List<Branch> branches(ResolvedTable target) {
    return target.table().crowded() && target.byLeaf()
        ? Subtrees.of(target.table()).branches()
        : List.of();
  }

  /** Estimates the most locks that one statement of a stream takes. */
  public static long locks(ResolvedTable target) {
    return branches(target).stream()
        .mapToLong(branch -> Leaf.locks(branch.leaves()))
        .max()
        .orElse(target.locks());
  }

  /** A range of keys, and the batches that cover it. */
  public record Run(Range.Keys keys, List<Range> batches) {}

  /** Cuts a prefix of at most {@code mostRows} rows off the range, and splits it into batches. */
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
   * Finds a prefix with at most {@code mostRows} rows, by a k-way merge in steps. Each branch looks
   * one step ahead, and the lowest of those keys is taken. Up to that key every other branch has
   * less than one step that is not yet counted, and room is left for those.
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
      Range.Keys rest = new Range.Keys(end, range.to());
      walker.at(rest, step - 1).ifPresent(next -> ahead.put(walker, next));
    }
    return range;
  }

  Optional<RangeEnd.Boundary> first(Range.Keys range) {
    return least(range, 0);
  }

  /**
   * Skips {@code offset} rows in each branch, and returns the lowest key that comes next. So no
   * branch has more than that many rows before the key.
   */
  Optional<RangeEnd.Boundary> least(Range.Keys range, long offset) {
    List<RangeEnd.Boundary> found =
        walkers.stream()
            .flatMap(walker -> walker.find(range, offset).stream())
            .map(KeyIndex.FoundKey::boundary)
            .toList();
    return sorted(found, boundary -> boundary, 1).stream().findFirst();
  }

  /** Returns the keys of a range's first rows. The column {@code met} has the condition's value. */
  List<TextRow> rows(Range.Keys range, int most, String condition) {
    List<TextRow> found = new ArrayList<>();
    for (WalkSql scan : scans) {
      String query = StreamSql.last(scan, range, most, ", " + condition + " AS met");
      found.addAll(queries.rows(sql -> session.rows(settings, sql), query, "met"));
    }
    return sorted(found, row -> row.boundary(key.columns().size()), most);
  }

  /** Counts the rows of a range, but stops at about {@code most} in each branch. */
  long count(Range.Keys range, long most) {
    return scans.stream()
        .mapToLong(scan -> session.rows(settings, scan.count(range, most)).get(0).number("rows"))
        .sum();
  }

  private <T> List<T> sorted(List<T> items, Function<T, RangeEnd.Boundary> keys, int most) {
    if (branches.isEmpty() || items.size() < 2) {
      return items;
    }
    String query = KeyOrderSql.first(source, key, items.stream().map(keys).toList(), most);
    return session.rows(settings.sorting(), query).stream()
        .map(row -> items.get((int) row.number("place")))
        .toList();
  }
}
