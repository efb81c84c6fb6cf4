package dev.eachbatch.internal.copy.job;

import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.toCollection;

import dev.eachbatch.EachBatchException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Hands tasks out to workers, one at a time and the largest table first, so that no large task is
 * left for the end. Tasks are numbered from 0 through all tables. A second attempt of a worker gets
 * the task that the worker was at, and the first result counts.
 */
public final class TaskQueue {
  public static final int NONE = -1;

  /** Any task takes about as long as reading this many bytes, however small it is. */
  private static final long OVERHEAD = 256 << 10;

  private final List<Amount> sizes = new ArrayList<>();
  private final List<Integer> tableOfTask = new ArrayList<>();
  private final Deque<Integer> waiting;
  private final Map<Integer, Integer> taskOfWorker = new HashMap<>();
  private final Map<Integer, Long> rowsOfRunning = new HashMap<>();
  private final Map<Integer, String> results = new TreeMap<>();
  private final Map<Integer, EachBatchException> failures = new TreeMap<>();
  private final long totalCost;
  private long rowsDone;
  private long costDone;

  /** Takes the estimated size of each task of each table. */
  public TaskQueue(List<List<Amount>> tables) {
    long[] bytes = new long[tables.size()];
    for (int table = 0; table < tables.size(); table++) {
      sizes.addAll(tables.get(table));
      tableOfTask.addAll(Collections.nCopies(tables.get(table).size(), table));
      bytes[table] = tables.get(table).stream().mapToLong(Amount::bytes).sum();
    }
    waiting =
        IntStream.range(0, sizes.size())
            .boxed()
            .sorted(Comparator.comparingLong(task -> -bytes[tableOfTask.get(task)]))
            .collect(toCollection(ArrayDeque::new));
    totalCost = LongStream.of(bytes).sum() + OVERHEAD * sizes.size();
  }

  public int tableOf(int task) {
    return tableOfTask.get(task);
  }

  /** Returns a worker's unfinished task, or else the next one, or else {@link #NONE}. */
  public synchronized int taskFor(int worker) {
    if (!taskOfWorker.containsKey(worker) && !waiting.isEmpty()) {
      taskOfWorker.put(worker, waiting.remove());
    }
    return taskOfWorker.getOrDefault(worker, NONE);
  }

  /** Notes how many rows a running task has read so far. */
  public synchronized void report(int worker, int task, long rows) {
    if (task != NONE && taskOfWorker.getOrDefault(worker, NONE) == task) {
      rowsOfRunning.put(task, rows);
    }
  }

  public synchronized void finish(int worker, int task, String result) {
    if (end(worker, task)) {
      results.put(task, result);
    }
  }

  /** Records a task's error as its table's, whose other tasks need not then fail one by one. */
  public synchronized void fail(int worker, int task, EachBatchException error) {
    if (end(worker, task)) {
      failures.putIfAbsent(tableOf(task), error);
      waiting.removeIf(other -> tableOf(other) == tableOf(task));
    }
  }

  /** Returns the results that have come since the last call, by task. */
  public synchronized Map<Integer, String> takeResults() {
    Map<Integer, String> taken = new TreeMap<>(results);
    results.clear();
    return taken;
  }

  /** Returns the first error of each table that has failed. */
  public synchronized Map<Integer, EachBatchException> failures() {
    return new TreeMap<>(failures);
  }

  public synchronized long rows() {
    return rowsDone + rowsOfRunning.values().stream().mapToLong(rows -> rows).sum();
  }

  /** Estimates the share of all work that is done. */
  public synchronized double share() {
    double cost = (double) costDone;
    for (Map.Entry<Integer, Long> running : rowsOfRunning.entrySet()) {
      Amount size = sizes.get(running.getKey());
      cost += size.bytes() * Math.min(1, (double) running.getValue() / Math.max(1, size.rows()));
    }
    return cost / totalCost;
  }

  private boolean end(int worker, int task) {
    boolean first = taskOfWorker.remove(worker, task);
    if (first) {
      rowsDone += requireNonNullElse(rowsOfRunning.remove(task), 0L);
      costDone += sizes.get(task).bytes() + OVERHEAD;
    }
    return first;
  }
}
