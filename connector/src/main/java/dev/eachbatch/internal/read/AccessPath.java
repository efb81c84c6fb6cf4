package dev.eachbatch.internal.read;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.KeySplit;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import org.apache.commons.collections4.ListUtils;

/**
 * The way through a target that a query's filters allow. Choosing it asks PostgreSQL nothing.
 *
 * @param key present exactly when the strategy is INDEX
 * @param bounds true of every wanted row
 * @param alternatives every wanted row meets all the bounds of one of these
 */
public record AccessPath(
    ResolvedTable target,
    Strategy strategy,
    Optional<Key> key,
    Source source,
    List<ColumnConstraint> bounds,
    List<List<ColumnConstraint>> alternatives) {

  /** Up to this size, the order in which a table is read hardly matters. */
  private static final long FEW_BATCHES = 4;

  /** The driver lists each range of pages, where it only samples an index. */
  private static final long MOST_PAGE_RANGES = 100_000;

  static AccessPath of(ResolvedTable target) {
    return of(target, List.of(), List.of(), false);
  }

  /** A query that wants its rows in key order, or few of them, keeps to the index. */
  public static AccessPath of(
      ResolvedTable target,
      List<ColumnConstraint> bounds,
      List<List<ColumnConstraint>> alternatives,
      boolean keepIndex) {
    Options options = target.options();
    Source source = target.source();
    // The columns that come out of batchQuery are not the table's, whatever their names.
    List<ColumnConstraint> all = source.batchQuery().isEmpty() ? bounds : List.of();
    List<List<ColumnConstraint>> any = source.batchQuery().isEmpty() ? alternatives : List.of();
    Narrowing narrowing = new Narrowing(target.table(), all);
    boolean fixed = options.has(Option.KEY);
    boolean frozen = options.asksForSnapshot();
    Optional<Key> key =
        target
            .key()
            .map(
                k ->
                    source.distinct() ? narrowing.skipping(k) : narrowing.choose(k, fixed, frozen));
    AccessPath path = new AccessPath(target, target.strategy(), key, source, all, any);
    return !keepIndex && path.mayChoosePages() && path.betterByPages().isPresent()
        ? path.pages()
        : path;
  }

  /**
   * For a read of these columns with no limit. Pages spare it the index, unless that has them all,
   * or a policy narrows it. They do not cover a partition that comes between the plan and the
   * snapshot.
   */
  public AccessPath cheapestFor(List<Column> used) {
    Table table = target.table();
    Set<String> indexed =
        key.stream()
            .flatMap(walked -> walked.columns().stream())
            .map(KeyColumn::name)
            .collect(toSet());
    boolean cheaper =
        scansAll()
            && table.rows() >= FEW_BATCHES * table.batchRows()
            && source.batchQuery().isEmpty()
            && table.rows() / target.batchRows() <= MOST_PAGE_RANGES
            && !table.rowSecurity()
            && table.leaves().stream().allMatch(Leaf::direct)
            && (table.kind() == Table.Kind.PLAIN || target.options().has(Option.SNAPSHOT_ID))
            && !used.stream().map(Column::name).allMatch(indexed::contains);
    return mayChoosePages() && cheaper ? pages() : this;
  }

  /** By pages, whatever its indexes. */
  public static AccessPath byPages(ResolvedTable target) {
    return new AccessPath(
        target, Strategy.PAGES, Optional.empty(), target.source().fenced(), List.of(), List.of());
  }

  /** The same way, through rows that are told in other words. */
  AccessPath through(Source other) {
    return new AccessPath(target, strategy, key, other, bounds, alternatives);
  }

  /** The same rows, found from the other end of the key. */
  public AccessPath reversed() {
    return new AccessPath(target, strategy, key.map(Key::reversed), source, bounds, alternatives);
  }

  /** The same path, past the NULLs in the key's first column. */
  public AccessPath withoutNulls() {
    return new AccessPath(
        target, strategy, key.map(Key::withoutNulls), source, bounds, alternatives);
  }

  /** The distinct values of some columns by skip scan, if an index allows it and they are few. */
  public Optional<AccessPath> distinct(Set<String> grouped, Set<String> filtered) {
    if (source.hasUserSql()
        || source.distinct()
        || !source.indexed().isEmpty()
        || target.strategy() != Strategy.INDEX
        || grouped.isEmpty()) {
      return Optional.empty();
    }
    Optional<Key> skipped = new Narrowing(target.table(), bounds).distinct(grouped, filtered);
    return skipped.map(
        found ->
            new AccessPath(
                target, Strategy.INDEX, skipped, source.distinctKeys(), bounds, List.of()));
  }

  /** The target's advice, and what follows from this path. */
  List<String> advice() {
    List<String> advice = new ArrayList<>(target.advice());
    if (target.movesBetweenLeaves() && !target.options().asksForSnapshot() && key.isPresent()) {
      advice.add(
          "%s has too many partitions to lock at once, so they are read one after another. An update of (%s) could move a row from one to another meanwhile, so the read holds a snapshot."
              .formatted(
                  target.table().name(),
                  String.join(", ", new TreeSet<>(target.table().partitionColumns()))));
    }
    if (!target.options().get(Option.STRATEGY).equals("index")) {
      betterByPages()
          .map(
              why ->
                  "The key (%s) %s. strategy=pages reads %s in the order on disk, at the price of holding a snapshot."
                      .formatted(key.orElseThrow(), why, target.table().name()))
          .ifPresent(advice::add);
    }
    return advice;
  }

  /** Whether the index itself applies a bound on this column. */
  public boolean narrows(String column) {
    return key.stream()
        .flatMap(k -> k.narrowing().stream())
        .anyMatch(term -> term.column().name().equals(column));
  }

  /** Advice on the values of the key that have, or may have, more rows than a batch. */
  List<String> oversized(KeySplit split, long batchRows) {
    Key walked = key.orElseThrow();
    Optional<Cut<Range.Keys>> found = split.walked().stream().filter(Cut::oversized).findFirst();
    if (found.isPresent()) {
      return List.of(
          "One value of the key (%s) has more than %d rows, and a value is never split: batch %s is larger. %s"
              .formatted(walked, batchRows, found.get().batch(), tieBreaker(walked)));
    } else if (split.sampledRows().isPresent() && !walked.unique()) {
      return List.of(
          "The key (%s) is not unique, and a value is never split: one with more than %d rows would be a larger batch. %s"
              .formatted(walked, batchRows, tieBreaker(walked)));
    }
    return List.of();
  }

  private String tieBreaker(Key walked) {
    Table table = target.table();
    List<String> unique =
        KeyChoice.best(table, Index::walkable).stream()
            .filter(Key::unique)
            .findFirst()
            .map(IndexSql::items)
            .orElse(List.of("<a unique column>"));
    List<String> items =
        ListUtils.union(IndexSql.items(walked), unique).stream().distinct().toList();
    String index =
        table.stored() ? ", with its index: " + IndexSql.create(table, items) + ";" : ".";
    return "Add a tie-breaker, key=" + String.join(", ", items) + index;
  }

  private boolean mayChoosePages() {
    Options options = target.options();
    return options.asksForSnapshot()
        && !options.has(Option.KEY)
        && options.get(Option.STRATEGY).equals("auto");
  }

  private AccessPath pages() {
    return new AccessPath(
        target, Strategy.PAGES, Optional.empty(), source.fenced(), bounds, alternatives);
  }

  /** Whether it walks all of a table of several batches, which has pages to read instead. */
  private boolean scansAll() {
    return key.isPresent()
        && target.hasPages()
        && !source.distinct()
        && source.indexed().isEmpty()
        && key.get().narrowing().stream().allMatch(term -> term.op() == Op.NOT_NULL)
        && target.table().rows() >= FEW_BATCHES * target.batchRows();
  }

  private Optional<String> betterByPages() {
    Table table = target.table();
    if (!scansAll()) {
      return Optional.empty();
    } else if (table.scattered(key.orElseThrow().first())) {
      long pages = table.leaves().stream().mapToLong(Leaf::pages).sum();
      return Optional.of(
          String.format(
              Locale.ROOT,
              "has an order unrelated to the order on disk, so each batch reads pages from all over the table. Unless that stays in memory, expect up to %,d page reads for its %,d pages",
              Math.max(pages, table.rows()),
              pages));
    }
    return Optional.of("has values with more rows than a batch")
        .filter(why -> KeyChoice.coarse(table, key.orElseThrow(), target.batchRows()));
  }
}
