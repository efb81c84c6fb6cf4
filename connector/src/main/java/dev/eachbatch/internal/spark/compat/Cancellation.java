package dev.eachbatch.internal.spark.compat;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.VoidFunction;
import org.jspecify.annotations.Nullable;

/**
 * Tells work on the driver that its thread was interrupted, or that its Spark jobs were cancelled.
 * Spark can cancel only jobs that exist, so a stand-in job runs whose one task waits for the work
 * to end.
 */
public final class Cancellation implements BooleanSupplier, AutoCloseable {
  private static final String ENDPOINT = "eachbatch-driver-work";
  private static final String GROUP = "spark.jobGroup.id";
  private static final List<String> PROPERTIES =
      List.of(GROUP, "spark.job.tags", "spark.scheduler.pool");

  /** Outside a job group, work that ends within this time gets no stand-in job. */
  private static final Duration QUICK = Duration.ofSeconds(2);

  private static final Map<Object, CountDownLatch> WORKING = new ConcurrentHashMap<>();

  private final SparkContext context;
  private final Duration delay;
  private final Thread thread = Thread.currentThread();
  private final long began = System.nanoTime();
  private final String id = UUID.randomUUID().toString();
  private final Map<String, @Nullable String> properties = new HashMap<>();
  private @Nullable Future<?> job;
  private boolean closed;
  private volatile boolean interrupted;

  private Cancellation(SparkContext context, String work, Duration outsideGroup) {
    this.context = context;
    this.delay = context.getLocalProperty(GROUP) == null ? outsideGroup : Duration.ZERO;
    PROPERTIES.forEach(name -> properties.put(name, context.getLocalProperty(name)));
    properties.put("spark.job.description", "eachbatch " + work + ", on the driver");
  }

  public static Cancellation of(SparkContext context, String work) {
    return new Cancellation(context, work, QUICK);
  }

  /** Watches long work, which is worth a task slot only if the caller has set a job group. */
  public static Cancellation ofGroup(SparkContext context, String work) {
    return new Cancellation(context, work, Duration.ofNanos(Long.MAX_VALUE));
  }

  @Override
  public synchronized boolean getAsBoolean() {
    if (job == null
        && !closed
        && !context.isStopped()
        && System.nanoTime() - began >= delay.toNanos()) {
      job = submit();
    }
    return interrupted
        || thread.isInterrupted()
        || (!closed && job != null && job.isDone() && cancelled(job));
  }

  /** Cancels the work for a thread that has caught its InterruptedException and keeps waiting. */
  public void interrupt() {
    interrupted = true;
  }

  /** Ends the stand-in job. After this, only an interruption cancels the work. */
  @Override
  public synchronized void close() {
    closed = true;
    Optional.ofNullable(WORKING.remove(id)).ifPresent(CountDownLatch::countDown);
  }

  private Future<?> submit() {
    DriverEndpoint.startOnce(ENDPOINT, Cancellation::awaitEnd);
    WORKING.put(id, new CountDownLatch(1));
    Map<String, @Nullable String> before = new HashMap<>();
    properties.keySet().forEach(name -> before.put(name, context.getLocalProperty(name)));
    properties.forEach(context::setLocalProperty);
    try {
      return JavaSparkContext.fromSparkContext(context)
          .parallelize(List.of(id), 1)
          .foreachAsync(new StandIn());
    } finally {
      before.forEach(context::setLocalProperty);
    }
  }

  /** Tells a cancelled job from one that failed, as a lost executor is no reason to stop. */
  private static boolean cancelled(Future<?> ended) {
    try {
      ended.get();
      return false;
    } catch (ExecutionException e) {
      return ExceptionUtils.getRootCauseMessage(e).contains("cancelled");
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return true;
    }
  }

  /** Waits briefly for the work's end, and echoes the request if the work is still running. */
  private static List<?> awaitEnd(List<?> request) {
    CountDownLatch end = WORKING.get(request.get(0));
    try {
      return end == null || end.await(250, TimeUnit.MILLISECONDS) ? List.of() : request;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return List.of();
    }
  }

  private record StandIn() implements VoidFunction<String> {
    @Override
    public void call(String id) {
      for (List<?> working = List.of(id);
          !working.isEmpty() && !TaskContext.get().isInterrupted(); ) {
        working = DriverEndpoint.ask(ENDPOINT, working);
      }
    }
  }
}
