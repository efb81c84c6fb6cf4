package dev.eachbatch.internal.read;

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
import java.util.function.UnaryOperator;
import org.apache.commons.collections4.ListUtils;

/**
 * How a read goes through its table: by which key, or by pages. It is chosen from the query's
 * filters and the catalog's statistics, without a query to PostgreSQL.
 *
 * @param key present exactly when the strategy is INDEX
 * @param bounds constraints that every wanted row meets
 * @param alternatives the arms of an OR: every wanted row meets all constraints of some arm
 */
public record AccessPath(
    ResolvedTable target,
    Strategy strategy,
    Optional<Key> key,
    Source source,
    List<ColumnConstraint> bounds,
    List<List<ColumnConstraint>> alternatives) {

  /** Below this many batches, the order in which a table is read hardly matters. */
  private static final long FEW_BATCHES = 4;

  /** The driver lists every range of pages, whereas it only samples an index. */
  private static final long MOST_PAGE_RANGES = 100_000;

  static AccessPath of(ResolvedTable target) {
    return of(target, List.of(), List.of(), false);
  }

  /**
   * Chooses the path for a query with these constraints.
   *
   * @param keepIndex whether the query wants few rows, or rows in key order, which rules out pages
   */
  public static AccessPath of(
      ResolvedTable target,
      List<ColumnConstraint> bounds,
      List<List<ColumnConstraint>> alternatives,
      boolean keepIndex) {
    Options options = target.options();
    Source source = target.source();
    // The constraints are on batchQuery's output, and say nothing of the table's columns.
    List<ColumnConstraint> all = source.batchQuery().isEmpty() ? bounds : List.of();
    List<List<ColumnConstraint>> any = source.batchQuery().isEmpty() ? alternatives : List.of();
    Narrowing narrowing = new Narrowing(target.table(), all);
    boolean fixed = options.has(Option.KEY);
    boolean frozen = options.asksForSnapshot();
    UnaryOperator<Key> narrowed =
        k -> source.distinct() ? narrowing.skipping(k) : narrowing.choose(k, fixed, frozen);
    Optional<Key> key = target.key().map(narrowed);
    AccessPath path = new AccessPath(target, target.strategy(), key, source, all, any);
    return !keepIndex && path.mayChoosePages() && path.betterByPages().isPresent()
        ? path.pages()
        : path;
  }

  /**
   * Switches a read with no limit to pages, if that is allowed and cheaper. The index stays if it
   * covers the used columns, or if a row security policy may narrow it. Partitioned tables keep it
   * too, unless the snapshot is already open: pages would miss a partition added before the
   * snapshot.
   */
  public AccessPath cheapestFor(List<Column> used) {
    Table table = target.table();
    List<String> indexed =
        key.map(Key::columns).orElse(List.of()).stream().map(KeyColumn::name).toList();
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

  /** Returns the path by the table's own strategy, which never trades a key for pages. */
  public static AccessPath keepingIndex(ResolvedTable target) {
    return of(target, List.of(), List.of(), true);
  }

  /** Returns the path by pages, whatever indexes the table has. */
  public static AccessPath byPages(ResolvedTable target) {
    return new AccessPath(
        target, Strategy.PAGES, Optional.empty(), target.source().fenced(), List.of(), List.of());
  }

  AccessPath withSource(Source other) {
    return new AccessPath(target, strategy, key, other, bounds, alternatives);
  }

  public AccessPath reversed() {
    return new AccessPath(target, strategy, key.map(Key::reversed), source, bounds, alternatives);
  }

  /** Returns a path that skips the rows with NULL in the key's first column. */
  public AccessPath withoutNulls() {
    return new AccessPath(
        target, strategy, key.map(Key::withoutNulls), source, bounds, alternatives);
  }

  /** Returns a skip scan for SELECT DISTINCT, if an index allows one and the values are few. */
  public Optional<AccessPath> distinct(Set<String> grouped, Set<String> filtered) {
    if (source.hasUserSql()
        || source.distinct()
        || !source.indexed().isEmpty()
        || target.strategy() != Strategy.INDEX
        || grouped.isEmpty()) {
      return Optional.empty();
    }
    Optional<Key> skipping = new Narrowing(target.table(), bounds).distinct(grouped, filtered);
    Source values = source.distinctKeys();
    return skipping.map(
        k -> new AccessPath(target, Strategy.INDEX, skipping, values, bounds, List.of()));
  }

  /** Returns the table's advice, followed by the advice that is due to this path. */
  List<String> advice() {
    List<String> advice = new ArrayList<>(target.advice());
    if (target.movesBetweenLeaves() && !target.options().asksForSnapshot() && key.isPresent()) {
      advice.add(
          "%s has too many partitions to lock at once, so they are read one after another. An update of (%s) could move a row from one to another meanwhile, so the read holds a snapshot."
              .formatted(
                  target.table().name(),
                  String.join(", ", new TreeSet<>(target.table().partitionColumns()))));
    }
    Optional<String> fault = betterByPages();
    if (fault.isPresent() && !target.options().get(Option.STRATEGY).equals("index")) {
      advice.add(
          "The key (%s) %s. strategy=pages reads %s in the order on disk, at the price of holding a snapshot."
              .formatted(key.orElseThrow(), fault.get(), target.table().name()));
    }
    return advice;
  }

  /** Returns whether the index itself applies a bound on this column. */
  public boolean narrows(String column) {
    return key.stream()
        .flatMap(k -> k.narrowing().stream())
        .anyMatch(term -> term.column().name().equals(column));
  }

  /** Returns advice if one value of the key has, or may have, more rows than a batch. */
  List<String> oversized(KeySplit split, long batchRows) {
    Key walked = key.orElseThrow();
    Optional<Cut<Range.Keys>> large = split.walked().stream().filter(Cut::oversized).findFirst();
    if (large.isPresent()) {
      return List.of(
          "One value of the key (%s) has more than %d rows, and a value is never split: batch %s is larger. %s"
              .formatted(walked, batchRows, large.get().batch(), tieBreaker(walked)));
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

  /** Returns whether the path walks the whole index of a large table that has readable pages. */
  private boolean scansAll() {
    return key.isPresent()
        && target.hasPages()
        && !source.distinct()
        && source.indexed().isEmpty()
        && key.get().narrowing().stream().allMatch(term -> term.op() == Op.NOT_NULL)
        && target.table().rows() >= FEW_BATCHES * target.batchRows();
  }

  /** Returns what is wrong with the key, if pages would read the table faster. */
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
