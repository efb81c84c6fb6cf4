package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * A task's pending rows. They are routed a window at a time, and each batch takes rows of one group
 * of partitions. A row leaves the queue when it has been written in every group that has its key.
 */
final class RowQueue {
  /** A write gives up on a row that the application moves faster than it can be found. */
  private static final int MOST_MISSES = 20;

  private final List<PendingRow> rows = new ArrayList<>();
  private final Deque<Routing.Visit> window = new ArrayDeque<>();
  private long memory;
  private long reached;

  void add(PendingRow row) {
    rows.add(row);
    memory += row.size;
  }

  int size() {
    return rows.size();
  }

  long memory() {
    return memory;
  }

  /** Returns how far into the task's rows the batches go that have committed. */
  long reached() {
    return reached;
  }

  /** Returns the row that the next batch begins with. */
  PendingRow first() {
    return window.isEmpty() ? rows.get(0) : window.element().row();
  }

  /** Routes the first {@code most} rows, unless some of the last window are still to be written. */
  void route(int most, Function<List<PendingRow>, List<Routing.Visit>> routing) {
    if (!window.isEmpty()) {
      return;
    } else if (first().visitsMissed >= MOST_MISSES) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "another transaction has moved its row to another partition each time that it was found. Write again, or with atomic=true",
          null);
    }
    routing.apply(rows.subList(0, most)).stream()
        .sorted(Comparator.comparingInt(Routing.Visit::group))
        .forEachOrdered(window::add);
    window.forEach(visit -> visit.row().visitsLeft++);
  }

  /** Returns the next batch, which stays in the queue until it is {@link #committed}. */
  List<Routing.Visit> next(int most) {
    int group = window.element().group();
    return window.stream().limit(most).takeWhile(visit -> visit.group() == group).toList();
  }

  /**
   * Takes a batch off the queue, and returns how many of its rows were in no batch before. A row
   * whose key has found fewer stored rows than it should stays, and is routed again.
   */
  int committed(List<Routing.Visit> batch, Map<PendingRow, Long> matches) {
    int fresh = 0;
    for (Routing.Visit visit : batch) {
      PendingRow row = window.remove().row();
      long found = visit.expected() == 0 ? 0 : matches.getOrDefault(row, 0L);
      row.moved |= found < visit.expected();
      row.mayBeGone |= found > 0;
      fresh += row.committed ? 0 : 1;
      row.committed = true;
      reached = Math.max(reached, row.position + 1);
      if (--row.visitsLeft == 0) {
        row.finished = !row.moved;
        row.visitsMissed += row.moved ? 1 : 0;
        row.moved = false;
        memory -= row.finished ? row.size : 0;
      }
    }
    rows.removeIf(row -> row.finished);
    return fresh;
  }
}
