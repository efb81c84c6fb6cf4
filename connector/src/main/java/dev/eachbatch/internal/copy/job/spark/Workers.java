package dev.eachbatch.internal.copy.job.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.VoidFunction;

/**
 * Runs chores in a few long tasks, each with one connection. A task asks the driver for the next
 * chore, so none is idle while work is left. A retried or speculative attempt takes up the chore
 * that its task was at, and the first result counts.
 */
final class Workers<R> {
  private static final Duration TICK = Duration.ofMillis(200);
  private static final int NONE = -1;

  /** What a small part costs, in a large one's bytes. */
  private static final long OVERHEAD = 256 << 10;

  private static final String DESCRIPTION = "spark.job.description";

  private final List<? extends SliceTask<R>> chores;
  private final Class<R> resultType;
  private final Map<Integer, Integer> choreOfTask = new HashMap<>();
  private final Map<Integer, Long> rowsSoFar = new HashMap<>();
  private final Map<Integer, R> results = new TreeMap<>();
  private final List<R> untold = new ArrayList<>();
  private int next;
  private long rowsDone;
  private long bytesDone;

  /** The chores begin in this order. */
  Workers(List<? extends SliceTask<R>> chores, Class<R> resultType) {
    this.chores = chores;
    this.resultType = resultType;
  }

  /** Returns the results by their places. The listeners are told on this thread. */
  Map<Integer, R> run(
      SparkContext context,
      Worker.Setup setup,
      String target,
      Outcome.Listener listener,
      Consumer<Collection<R>> finished) {
    String name = "eachbatch-chores-" + UUID.randomUUID();
    DriverEndpoint endpoint = new DriverEndpoint(this::answer);
    endpoint.start(name);
    String description = context.getLocalProperty(DESCRIPTION);
    context.setLocalProperty(DESCRIPTION, "eachbatch " + setup.title() + " " + target);
    int tasks = (int) setup.rate().tasks();
    Future<?> job =
        JavaSparkContext.fromSparkContext(context)
            .parallelize(IntStream.range(0, tasks).boxed().toList(), tasks)
            .foreachAsync(new Task(name, setup, List.copyOf(chores)));
    try {
      long bytes = chores.stream().mapToLong(chore -> chore.bytes() + OVERHEAD).sum();
      for (boolean over = false; !over; ) {
        over = ended(job, setup.title());
        finished.accept(told());
        listener.progress(rows(), (double) bytes() / bytes);
      }
      return results;
    } catch (EachBatchException e) {
      if (!Thread.currentThread().isInterrupted()) {
        finished.accept(told());
      }
      throw e;
    } finally {
      job.cancel(true);
      endpoint.stop();
      context.setLocalProperty(DESCRIPTION, description);
    }
  }

  private static boolean ended(Future<?> job, String title) {
    try {
      job.get(TICK.toMillis(), TimeUnit.MILLISECONDS);
      return true;
    } catch (TimeoutException e) {
      return false;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Errors.unavailable("The %s was interrupted.", title);
    } catch (ExecutionException e) {
      throw JobErrors.of(requireNonNull(e.getCause()), "The " + title + " stopped");
    }
  }

  /** A request has the task, its chore, that one's rows so far, and its result if it has one. */
  private synchronized List<?> answer(List<?> request) {
    int task = (Integer) request.get(0);
    int chore = (Integer) request.get(1);
    if (chore != NONE && choreOfTask.getOrDefault(task, NONE) == chore) {
      rowsSoFar.put(chore, (Long) request.get(2));
      if (request.size() == 3) {
        return List.of(chore);
      }
      R result = Json.read((String) request.get(3), resultType).orElseThrow();
      results.put(chore, result);
      untold.add(result);
      rowsDone += (Long) request.get(2);
      bytesDone += chores.get(chore).bytes() + OVERHEAD;
      rowsSoFar.remove(chore);
      choreOfTask.remove(task);
    }
    if (!choreOfTask.containsKey(task) && next < chores.size()) {
      choreOfTask.put(task, next++);
    }
    return List.of(choreOfTask.getOrDefault(task, NONE));
  }

  private synchronized List<R> told() {
    List<R> fresh = List.copyOf(untold);
    untold.clear();
    return fresh;
  }

  private synchronized long rows() {
    return rowsDone + rowsSoFar.values().stream().mapToLong(rows -> rows).sum();
  }

  private synchronized long bytes() {
    return bytesDone
        + rowsSoFar.entrySet().stream()
            .mapToLong(
                each -> {
                  SliceTask<R> chore = chores.get(each.getKey());
                  return (long)
                      (chore.bytes()
                          * Math.min(1, (double) each.getValue() / Math.max(1, chore.rows())));
                })
            .sum();
  }

  private record Task(String driver, Worker.Setup setup, List<SliceTask<?>> chores)
      implements VoidFunction<Integer> {
    @Override
    public void call(Integer task) {
      try (Worker worker = new Worker(setup, TaskContext.get())) {
        for (int chore = ask(List.of(task, NONE)); chore != NONE; ) {
          int current = chore;
          worker.begin(rows -> ask(List.of(task, current, rows)));
          String result = Json.write(chores.get(chore).run(worker));
          chore = ask(List.of(task, chore, worker.rows(), result));
        }
      }
    }

    private int ask(List<?> request) {
      return (Integer) DriverEndpoint.ask(driver, request).get(0);
    }
  }
}
