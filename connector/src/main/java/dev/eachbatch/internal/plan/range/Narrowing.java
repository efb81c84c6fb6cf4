package dev.eachbatch.internal.plan.range;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Table;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Works out which of a filter's bounds an index answers, and so what need not be walked. */
public record Narrowing(Table table, List<ColumnConstraint> bounds) {

  /** Returns the bounds on a column that its index can answer. */
  public List<KeyPredicate> terms(KeyColumn column) {
    if (column.expression() || !column.natural()) {
      return List.of();
    }
    return bounds.stream()
        .filter(bound -> bound.column().equals(column.name()))
        .filter(bound -> !bound.bytewise() || column.ordering().has(Ordering.Trait.BYTEWISE))
        .filter(bound -> bound.op() != Op.NOT_NULL || column.nullable())
        .map(bound -> new KeyPredicate(column, bound.op(), bound.values()))
        .toList();
  }

  /** Returns the terms that confine a scan of these index columns: equalities, then one range. */
  List<KeyPredicate> confining(List<KeyColumn> columns) {
    List<KeyPredicate> confining = new ArrayList<>();
    for (KeyColumn column : columns) {
      List<KeyPredicate> terms = terms(column);
      confining.addAll(terms);
      if (terms.stream().noneMatch(term -> term.pins() || term.op() == Op.EQ)) {
        break;
      }
    }
    return confining;
  }

  /** Returns the terms that a lookup in this index can use. A hash index takes only equalities. */
  public List<KeyPredicate> lookup(Index index) {
    return confining(index.columns()).stream()
        .filter(term -> index.ordered() || term.op() == Op.EQ)
        .toList();
  }

  /** Drops the leading columns that an equality pins from the key, and bounds the next one. */
  Key narrow(Key key) {
    List<KeyPredicate> leading = pinned(key.columns());
    List<KeyColumn> rest = key.columns().subList(leading.size(), key.columns().size());
    List<KeyPredicate> pinned = Stream.concat(key.pinned().stream(), leading.stream()).toList();
    // Before PostgreSQL 17, a list of values on a later column makes the index scan unordered.
    List<KeyPredicate> limits =
        terms(rest.get(0)).stream()
            .filter(term -> pinned.isEmpty() || term.op() != Op.EQ || term.pins())
            .toList();
    return new Key(List.copyOf(rest), key.unique(), pinned, limits);
  }

  /**
   * Chooses the narrowest way to walk: by the key, or by an index whose prefix the bounds pin and
   * which ends in a unique key.
   *
   * @param fixed whether the user chose the key, so that only an index ending in it will do
   * @param frozen whether a snapshot keeps rows in place. If not, an index with further columns
   *     before its unique key is skipped: if one of them were updated_at, an update would move its
   *     row past the reader.
   */
  public Key choose(Key key, boolean fixed, boolean frozen) {
    Key best = narrow(key);
    if (!key.pinned().isEmpty()) {
      return best;
    }
    for (Index index : table.indexes()) {
      if (!index.walkable()) {
        continue;
      }
      Key other = narrow(new Key(index.columns(), table.isUnique(index.columns())));
      if (other.first().descending() != key.first().descending()) {
        other = other.reversed();
      }
      boolean allowed =
          fixed
              ? other.columns().equals(key.columns())
              : other.unique() && (frozen || steady(index, other, key));
      if (allowed && !other.pinned().isEmpty() && narrower(other, best, key)) {
        best = other;
      }
    }
    return best;
  }

  private boolean steady(Index index, Key other, Key original) {
    Set<String> identifying =
        Stream.concat(
                table.identity(index.columns()).orElseThrow().stream(), original.columns().stream())
            .map(KeyColumn::name)
            .collect(toSet());
    return other.columns().stream().allMatch(column -> identifying.contains(column.name()));
  }

  private static boolean narrower(Key other, Key best, Key original) {
    // A range on the key is not given up for an index that cannot use it.
    boolean keepsLimits = best.limits().isEmpty() || other.first().equals(best.first());
    int morePins = other.pinned().size() - best.pinned().size();
    return keepsLimits
        && (morePins > 0 || (morePins == 0 && other.columns().equals(original.columns())));
  }

  /**
   * Finds an index that ends in the key, and whose earlier columns are exactly those that the
   * bounds pin.
   */
  public Optional<Key> prefixed(Key key) {
    long width = (long) bounds.size() + key.columns().size();
    return table.indexes().stream()
        .filter(Index::walkable)
        .map(index -> narrow(new Key(index.columns().stream().limit(width).toList(), key.unique())))
        .flatMap(other -> Stream.of(other, other.reversed()))
        .filter(other -> other.columns().equals(key.columns()))
        .filter(other -> other.pinned().size() == bounds.size())
        .filter(other -> other.pinned().stream().allMatch(term -> term.column().canonical()))
        .findFirst();
  }

  /**
   * Returns the key of a skip scan for the distinct values of these columns, if an index begins
   * with them.
   */
  public Optional<Key> distinct(Set<String> grouped, Set<String> filtered) {
    Set<String> needed = new HashSet<>(grouped);
    needed.addAll(filtered);
    for (Index index : table.indexes()) {
      if (!index.walkable() || index.columns().size() < needed.size()) {
        continue;
      }
      List<KeyColumn> columns = index.columns().subList(0, needed.size());
      int pinned = pinned(columns).size();
      if (columns.stream().map(KeyColumn::name).collect(toSet()).equals(needed)
          && columns.stream().allMatch(Narrowing::distinctAsInSpark)
          && !table.isUnique(columns)
          && columns.stream()
              .skip(pinned)
              .allMatch(c -> grouped.contains(c.name()) && fewValues(c))) {
        return Optional.of(skipping(new Key(columns, false)));
      }
    }
    return Optional.empty();
  }

  /**
   * Narrows the key of a skip scan. The scan must return all its columns, so the pinned ones stay
   * in the key.
   */
  public Key skipping(Key key) {
    return new Key(key.columns(), key.unique(), List.of(), narrow(key).narrowing());
  }

  /** Returns the equalities on the leading columns. The last column is always left to be walked. */
  private List<KeyPredicate> pinned(List<KeyColumn> columns) {
    return columns.subList(0, columns.size() - 1).stream()
        .map(column -> terms(column).stream().filter(KeyPredicate::pins).findFirst())
        .takeWhile(Optional::isPresent)
        .map(Optional::orElseThrow)
        .toList();
  }

  /**
   * Whether a skip scan pays. A skip costs about as much as scanning a hundred rows. Without
   * statistics, it is assumed to pay.
   */
  private boolean fewValues(KeyColumn column) {
    Table.Spread spread = table.statistics().get(column.name());
    return spread == null
        || spread.distinctShare() <= 0.01
        || spread.distinctShare() * table.rows() <= 100;
  }

  /** Whether values that are equal in the index are equal in Spark too. */
  private static boolean distinctAsInSpark(KeyColumn column) {
    return !column.expression()
        && (column.canonical()
            || (column.natural()
                && column.ordering().has(Ordering.Trait.DETERMINISTIC)
                && column.type().is("timestamp", "timestamptz", "numeric", "bytea", "bpchar")));
  }
}
