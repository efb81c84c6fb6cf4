package dev.eachbatch.internal.read.spark.pushdown;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.plan.range.KeyChoice;
import dev.eachbatch.internal.plan.range.KeyChoice.Wanted;
import dev.eachbatch.internal.read.AccessPath;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.NullOrdering;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;

/**
 * A path whose key gives rows in the order that Spark's ORDER BY wants.
 *
 * @param misplaced values of the key's first column that Spark sorts differently from PostgreSQL.
 *     The limit holds only if the table has none of them.
 */
public record TopN(AccessPath path, List<List<ColumnConstraint>> misplaced) {

  public static Optional<TopN> of(SortOrder[] orders, AccessPath path, Relation relation) {
    List<MappedColumn> sorted = new ArrayList<>();
    List<Wanted> wanted = new ArrayList<>();
    for (SortOrder order : orders) {
      MappedColumn mapped = relation.mapped(order.expression()).orElse(null);
      if (mapped == null) {
        return Optional.empty();
      } else if (!pinned(path, mapped)) {
        sorted.add(mapped);
        boolean descending = order.direction() == SortDirection.DESCENDING;
        boolean nullsFirst = order.nullOrdering() == NullOrdering.NULLS_FIRST;
        wanted.add(new Wanted(column -> is(column, mapped), descending, nullsFirst));
      }
    }
    return Stream.of(path, path.reversed())
        .filter(way -> way.key().filter(key -> KeyChoice.fits(key, wanted)).isPresent())
        .findFirst()
        .flatMap(way -> along(way, sorted));
  }

  /** Accepts the path if its key begins with these columns, and sorts them as Spark does. */
  public static Optional<TopN> along(AccessPath path, List<MappedColumn> sorted) {
    List<KeyColumn> columns = path.key().map(Key::columns).orElse(List.of());
    if (!path.source().batchQuery().isEmpty() || columns.size() < sorted.size()) {
      return Optional.empty();
    }
    List<List<ColumnConstraint>> misplaced = List.of();
    for (int i = 0; i < sorted.size(); i++) {
      KeyColumn column = columns.get(i);
      Optional<List<List<ColumnConstraint>>> found = sorted.get(i).mapping().misplaced(column);
      // The index can find misplaced values only in its first column.
      if (!is(column, sorted.get(i)) || found.isEmpty() || (i > 0 && !found.get().isEmpty())) {
        return Optional.empty();
      }
      misplaced = i == 0 ? found.get() : misplaced;
    }
    return Optional.of(new TopN(path, misplaced));
  }

  private static boolean is(KeyColumn column, MappedColumn mapped) {
    return !column.expression() && column.natural() && column.name().equals(mapped.name());
  }

  private static boolean pinned(AccessPath path, MappedColumn mapped) {
    return path.key().stream()
        .flatMap(key -> key.pinned().stream())
        .anyMatch(term -> is(term.column(), mapped));
  }
}
