package dev.eachbatch.internal.backfill.compute.spark;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Finds rows by a text. They are mostly asked for in their order, so a hash table is made only when
 * one is not.
 */
final class RowFinder {
  private final List<ComputedRow> rows;
  private final Function<ComputedRow, String> text;
  private final Map<String, Integer> places = new HashMap<>();
  private int next;

  RowFinder(List<ComputedRow> rows, Function<ComputedRow, String> text) {
    this.rows = rows;
    this.text = text;
  }

  /** Says which row is likely to be asked for next. */
  void skipTo(int place) {
    next = place;
  }

  @Nullable ComputedRow find(String wanted) {
    if (next < rows.size() && text.apply(rows.get(next)).equals(wanted)) {
      return rows.get(next++);
    }
    for (int place = places.isEmpty() ? 0 : rows.size(); place < rows.size(); place++) {
      places.put(text.apply(rows.get(place)), place);
    }
    Integer place = places.get(wanted);
    next = place == null ? next : place + 1;
    return place == null ? null : rows.get(place);
  }
}
