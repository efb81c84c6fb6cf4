package dev.eachbatch.internal.spark.python;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.spark.compat.Catalogs;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Stands in for a Python function that a backfill calls. The JVM cannot call a client of Spark
 * Connect, so the backfill runs in a thread of its own. Each call from Python is answered with the
 * next DataFrame, as a temporary view, and the call after it brings the function's result.
 */
final class PythonFunction {
  /** A client that has not come back after this long is taken for dead. */
  private static final Duration PATIENCE = Duration.ofHours(1);

  private static final Map<String, PythonFunction> WAITING = new ConcurrentHashMap<>();

  private final String id = "eachbatch_" + UUID.randomUUID().toString().replace("-", "");
  private final SparkSession spark;
  private final BlockingQueue<Supplier<Object>> answers = new LinkedBlockingQueue<>();
  private final BlockingQueue<Request> results = new LinkedBlockingQueue<>();
  private final Thread thread;
  private volatile boolean interrupted;

  private PythonFunction(
      SparkSession spark, Function<Function<Dataset<Row>, Dataset<Row>>, Object> work) {
    this.spark = spark;
    this.thread = new Thread(() -> run(work), "eachbatch compute");
    thread.setDaemon(true);
  }

  /**
   * Starts the work, and returns its first request for the function; or its result, if it makes
   * none.
   */
  static Object start(Request call, Function<Function<Dataset<Row>, Dataset<Row>>, Object> work) {
    PythonFunction function = new PythonFunction(call.spark(), work);
    function.thread.start();
    return function.nextAnswer();
  }

  /** Hands the work the function's result or its error, and returns what {@link #start} does. */
  static Object resume(Request call) {
    PythonFunction function = WAITING.remove(call.text("id"));
    if (function == null) {
      throw Errors.unavailable("The backfill has stopped waiting for compute. Run it again.");
    }
    function.results.add(call);
    return function.nextAnswer();
  }

  @SuppressWarnings("CatchingUnchecked") // Scala declares no exception.
  private void run(Function<Function<Dataset<Row>, Dataset<Row>>, Object> work) {
    SparkSession.setActiveSession(spark);
    try {
      Object result = work.apply(this::call);
      answers.add(() -> result);
    } catch (Throwable failure) {
      answers.add(() -> ExceptionUtils.<Object>rethrow(failure));
    }
  }

  private Dataset<Row> call(Dataset<Row> rows) {
    rows.createOrReplaceTempView(id);
    WAITING.put(id, this);
    answers.add(() -> Map.of("round", id));
    try {
      Request result = results.poll(PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
      if (result == null) {
        throw new CancellationException("compute has not returned within an hour.");
      }
      Errors.refuse(result.has("error"), "compute failed with %s", result.find("error").orElse(""));
      Dataset<Row> returned = spark.table(result.text("view"));
      Catalogs.forgetView(spark, result.text("view"));
      return returned;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Errors.unavailable("it was interrupted.");
    } finally {
      WAITING.remove(id);
      Catalogs.forgetView(spark, id);
    }
  }

  /** An interruption is passed on to the work, whose end is then waited for. */
  private Object nextAnswer() {
    while (true) {
      try {
        Supplier<Object> answer = answers.take();
        if (!interrupted || !WAITING.containsKey(id)) {
          return answer.get();
        }
      } catch (InterruptedException e) {
        interrupted = true;
        thread.interrupt();
      }
    }
  }
}
