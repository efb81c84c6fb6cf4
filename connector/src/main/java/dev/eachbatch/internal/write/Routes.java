package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.util.ArrayDeque;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * In a task, splits the waiting rows of a table with many partitions into batches that each lock
 * few.
 */
final class Routes<T> {
  private final Session session;
  private final WriteSpec spec;
  private final Function<T, List<@Nullable String>> key;

  /** The groups of the first waiting rows, which are sorted by them. */
  private final Deque<Integer> groups = new ArrayDeque<>();

  Routes(Session session, WriteSpec spec, Function<T, List<@Nullable String>> key) {
    this.session = session;
    this.spec = spec;
    this.key = key;
  }

  /** Those of the first waiting rows that the next transaction takes. It may sort them first. */
  List<T> next(List<T> rows) {
    RouteSql route = spec.route();
    if (route == null) {
      return rows;
    } else if (groups.isEmpty()) {
      sort(route, rows);
    }
    int first = groups.element();
    return rows.subList(
        0, (int) groups.stream().limit(rows.size()).takeWhile(group -> group == first).count());
  }

  /** Notes that so many have been written. */
  void sent(int count) {
    for (int i = 0; i < count && !groups.isEmpty(); i++) {
      groups.remove();
    }
  }

  /** The statement as it runs for these rows. */
  String confined(String statement, List<T> rows) {
    RouteSql route = spec.route();
    return route == null ? statement : route.confined(statement, rows.stream().map(key).toList());
  }

  private void sort(RouteSql route, List<T> rows) {
    List<TextRow> found;
    try (Transaction transaction = new Transaction(session, spec.settings())) {
      found = transaction.bound(route.query(), route.parameters(rows.stream().map(key).toList()));
      transaction.commit(List.of());
    }
    List<T> given = List.copyOf(rows);
    int[] group = found.stream().mapToInt(row -> Integer.parseInt(row.text(0))).toArray();
    IntStream.range(0, given.size())
        .boxed()
        .sorted(Comparator.comparing(i -> group[i]))
        .forEach(
            i -> {
              rows.set(groups.size(), given.get(i));
              groups.add(group[i]);
            });
  }
}
