package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd.Boundary;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Cuts a key range into disjoint pieces, in key order, each of which a btree scans from its first
 * row to its last and no further: equalities on a prefix, then one range or null test.
 *
 * <p>A row comparison would be shorter, but it cannot express NULLs or mixed directions, misleads
 * the planner, and scans on to the end of the leading value.
 */
final class Pieces {
  private final List<KeyColumn> columns;
  private final List<List<KeyPredicate>> pieces = new ArrayList<>();

  private Pieces(List<KeyColumn> columns) {
    this.columns = columns;
  }

  static List<List<KeyPredicate>> of(List<KeyColumn> columns, Range.Keys range) {
    Pieces cut = new Pieces(columns);
    if (range.from() instanceof Boundary from) {
      if (range.to() instanceof Boundary to) {
        cut.between(0, List.of(), from, to);
      } else {
        cut.from(0, List.of(), from);
      }
    } else if (range.to() instanceof Boundary to) {
      cut.to(0, List.of(), to);
    } else {
      return List.of(List.of());
    }
    return cut.pieces;
  }

  private void from(int i, List<KeyPredicate> prefix, Boundary from) {
    KeyColumn column = columns.get(i);
    String value = from.values().get(i);
    boolean inclusive = isLast(i) && !from.after();
    if (!isLast(i)) {
      from(i + 1, and(prefix, equal(column, value)), from);
    }
    if (value == null) {
      addIf(inclusive, prefix, KeyPredicate.of(column, Op.IS_NULL));
      addIf(column.nullsFirst(), prefix, KeyPredicate.of(column, Op.NOT_NULL));
    } else {
      pieces.add(and(prefix, later(column, value, inclusive)));
      addIf(column.nullable() && !column.nullsFirst(), prefix, KeyPredicate.of(column, Op.IS_NULL));
    }
  }

  private void to(int i, List<KeyPredicate> prefix, Boundary to) {
    KeyColumn column = columns.get(i);
    String value = to.values().get(i);
    boolean inclusive = isLast(i) && to.after();
    if (value == null) {
      addIf(!column.nullsFirst(), prefix, KeyPredicate.of(column, Op.NOT_NULL));
      addIf(inclusive, prefix, KeyPredicate.of(column, Op.IS_NULL));
    } else {
      addIf(column.nullable() && column.nullsFirst(), prefix, KeyPredicate.of(column, Op.IS_NULL));
      pieces.add(and(prefix, earlier(column, value, inclusive)));
    }
    if (!isLast(i)) {
      to(i + 1, and(prefix, equal(column, value)), to);
    }
  }

  private void between(int i, List<KeyPredicate> prefix, Boundary from, Boundary to) {
    KeyColumn column = columns.get(i);
    String low = from.values().get(i);
    String high = to.values().get(i);
    if (isLast(i)) {
      boolean withLow = !from.after();
      boolean withHigh = to.after();
      addIf(low == null && withLow && (high != null || withHigh), prefix, equal(column, null));
      middle(prefix, column, low, withLow, high, withHigh);
      addIf(high == null && withHigh && low != null, prefix, equal(column, null));
    } else if (Objects.equals(low, high)) {
      between(i + 1, and(prefix, equal(column, low)), from, to);
    } else {
      List<KeyPredicate> apart = prefix;
      if (low != null && high != null && !column.canonical()) {
        // Different text may still be one value, and only PostgreSQL can tell: write both cases.
        List<KeyPredicate> same = and(prefix, KeyPredicate.of(column, Op.SAME, low, high));
        between(i + 1, and(same, equal(column, low)), from, to);
        apart = and(prefix, KeyPredicate.of(column, Op.DIFFERENT, low, high));
      }
      from(i + 1, and(apart, equal(column, low)), from);
      middle(prefix, column, low, false, high, false);
      to(i + 1, and(apart, equal(column, high)), to);
    }
  }

  /**
   * Adds the piece of non-null values between two values. A null end leaves that side unbounded.
   */
  private void middle(
      List<KeyPredicate> prefix,
      KeyColumn column,
      @Nullable String low,
      boolean withLow,
      @Nullable String high,
      boolean withHigh) {
    if (low != null || high != null) {
      List<KeyPredicate> piece = low == null ? prefix : and(prefix, later(column, low, withLow));
      pieces.add(high == null ? piece : and(piece, earlier(column, high, withHigh)));
    }
  }

  private boolean isLast(int i) {
    return i == columns.size() - 1;
  }

  private void addIf(boolean wanted, List<KeyPredicate> prefix, KeyPredicate term) {
    if (wanted) {
      pieces.add(and(prefix, term));
    }
  }

  private static KeyPredicate equal(KeyColumn column, @Nullable String value) {
    return value == null
        ? KeyPredicate.of(column, Op.IS_NULL)
        : KeyPredicate.of(column, Op.EQ, value);
  }

  private static KeyPredicate later(KeyColumn column, String value, boolean inclusive) {
    return KeyPredicate.of(column, beyond(!column.descending(), inclusive), value);
  }

  private static KeyPredicate earlier(KeyColumn column, String value, boolean inclusive) {
    return KeyPredicate.of(column, beyond(column.descending(), inclusive), value);
  }

  private static Op beyond(boolean upward, boolean inclusive) {
    return upward ? (inclusive ? Op.GE : Op.GT) : (inclusive ? Op.LE : Op.LT);
  }

  private static List<KeyPredicate> and(List<KeyPredicate> terms, KeyPredicate term) {
    return Stream.concat(terms.stream(), Stream.of(term)).toList();
  }
}
