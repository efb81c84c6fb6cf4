package dev.eachbatch.internal.model;

import java.util.ArrayList;
import java.util.List;

/**
 * The bounds of one partition, or of several adjacent ones. Each value is a literal as PostgreSQL
 * writes it.
 *
 * @param scope the conditions of the partition's ancestors
 * @param by the partition key; empty if the scope alone describes the rows
 * @param from the inclusive start of a range partition
 * @param to the exclusive end of a range partition
 * @param values the values of a list partition
 */
public record PartitionBounds(
    List<String> scope,
    List<KeyColumn> by,
    List<String> from,
    List<String> to,
    List<String> values) {
  public static PartitionBounds of(List<String> scope) {
    return new PartitionBounds(scope, List.of(), List.of(), List.of(), List.of());
  }

  /** Merges each run of adjacent bounds into one. */
  public static List<PartitionBounds> merged(List<PartitionBounds> all) {
    List<PartitionBounds> merged = new ArrayList<>();
    for (int start = 0, end = 1; start < all.size(); start = end++) {
      while (end < all.size() && all.get(end - 1).adjoins(all.get(end))) {
        end++;
      }
      PartitionBounds first = all.get(start);
      List<String> values =
          all.subList(start, end).stream().flatMap(each -> each.values.stream()).toList();
      merged.add(
          new PartitionBounds(first.scope, first.by, first.from, all.get(end - 1).to, values));
    }
    return merged;
  }

  private boolean adjoins(PartitionBounds next) {
    return !by.isEmpty() && by.equals(next.by) && scope.equals(next.scope) && to.equals(next.from);
  }
}
