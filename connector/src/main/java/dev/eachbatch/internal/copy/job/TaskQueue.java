package dev.eachbatch.internal.copy.job;

import static java.util.stream.Collectors.toMap;

import dev.eachbatch.EachBatchException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.stream.IntStream;

/**
 * Hands tasks out to workers, one at a time and the largest table first, so that no large task is
 * left for the end. Tasks are numbered from 0 through all tables. A second attempt of a worker gets
 * the task that the worker was at, and the first result counts.
 *
 * @param <K> a table
 * @param <R> the result of a task
 */
public final class TaskQueue<K, R> {
  public static final int NONE = -1;

  /** Any task takes about as long as reading this many bytes, however small it is. */
  private static final long OVERHEAD = 256 << 10;

  private final List<Amount> sizes = new ArrayList<>();
  private final List<K> tableOfTask = new ArrayList<>();
  private final Deque<Integer> waiting;
  private final Map<Integer, Integer> taskOfWorker = new HashMap<>();
  private final Map<Integer, Long> rowsOfRunning = new HashMap<>();
  private final Map<Integer, R> results = new TreeMap<>();
  private final Map<Integer, R> fresh = new TreeMap<>();
  private final Map<K, EachBatchException> failures = new LinkedHashMap<>();
  private final Map<K, Integer> running = new HashMap<>();
  private final Map<K, Long> busyNanos = new HashMap<>();
  private final long totalCost;
  private long rowsDone;
  private long costDone;

  /** Takes the estimated size of each task of each table. */
  public TaskQueue(Map<K, List<Amount>> tables) {
    List<Long> tableBytes = new ArrayList<>();
    for (Map.Entry<K, List<Amount>> table : tables.entrySet()) {
      List<Amount> own = table.getValue();
      sizes.addAll(own);
      tableOfTask.addAll(Collections.nCopies(own.size(), table.getKey()));
      tableBytes.addAll(
          Collections.nCopies(own.size(), own.stream().mapToLong(Amount::bytes).sum()));
    }
    Comparator<Integer> largestFirst = Comparator.comparingLong(task -> -tableBytes.get(task));
    waiting =
        new ArrayDeque<>(IntStream.range(0, sizes.size()).boxed().sorted(largestFirst).toList());
    totalCost = sizes.stream().mapToLong(size -> size.bytes() + OVERHEAD).sum();
  }

  /** Returns a worker's unfinished task, or else the next one, or else {@link #NONE}. */
  public synchronized int taskFor(int worker) {
    if (!taskOfWorker.containsKey(worker) && !waiting.isEmpty()) {
      K table = tableOfTask.get(waiting.element());
      if (running.merge(table, 1, Integer::sum) == 1) {
        busyNanos.merge(table, -System.nanoTime(), Long::sum);
      }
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

  public synchronized void finish(int worker, int task, R result) {
    if (end(worker, task)) {
      results.put(task, result);
      fresh.put(task, result);
    }
  }

  /** Records a task's error as its table's, whose other tasks need not then fail one by one. */
  public synchronized void fail(int worker, int task, EachBatchException error) {
    if (end(worker, task)) {
      K table = tableOfTask.get(task);
      failures.putIfAbsent(table, error);
      waiting.removeIf(other -> tableOfTask.get(other).equals(table));
    }
  }

  /** Returns the results that have come since the last call. */
  public synchronized Map<K, List<R>> takeFresh() {
    Map<K, List<R>> taken = byTable(fresh);
    fresh.clear();
    return taken;
  }

  /** Returns all results so far, each table's in the order of its tasks. */
  public synchronized Map<K, List<R>> results() {
    return byTable(results);
  }

  /** Returns the first error of each table that has failed. */
  public synchronized Map<K, EachBatchException> failures() {
    return new LinkedHashMap<>(failures);
  }

  /** Returns for how long each table has had a task running. All tasks must have ended. */
  public synchronized Map<K, Duration> times() {
    return busyNanos.entrySet().stream()
        .collect(toMap(Map.Entry::getKey, each -> Duration.ofNanos(each.getValue())));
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
      if (running.merge(tableOfTask.get(task), -1, Integer::sum) == 0) {
        busyNanos.merge(tableOfTask.get(task), System.nanoTime(), Long::sum);
      }
      rowsDone += Objects.requireNonNullElse(rowsOfRunning.remove(task), 0L);
      costDone += sizes.get(task).bytes() + OVERHEAD;
    }
    return first;
  }

  private Map<K, List<R>> byTable(Map<Integer, R> some) {
    Map<K, List<R>> grouped = new HashMap<>();
    for (Map.Entry<Integer, R> result : some.entrySet()) {
      K table = tableOfTask.get(result.getKey());
      grouped.computeIfAbsent(table, unused -> new ArrayList<>()).add(result.getValue());
    }
    return grouped;
  }
}
