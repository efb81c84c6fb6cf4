package dev.eachbatch.internal.postgres.connection;

import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Runs background tasks on daemon threads. A slow task never delays another. */
public final class Timer {
  private static final ExecutorService WORKERS = Executors.newCachedThreadPool(Timer::daemon);
  private static final ScheduledThreadPoolExecutor CLOCK =
      new ScheduledThreadPoolExecutor(1, Timer::daemon);

  static {
    CLOCK.setRemoveOnCancelPolicy(true);
  }

  private Timer() {}

  public static void now(Runnable task) {
    WORKERS.execute(task);
  }

  public static Future<?> after(Duration delay, Runnable task) {
    return CLOCK.schedule(() -> now(task), delay.toMillis(), TimeUnit.MILLISECONDS);
  }

  static Future<?> every(Duration period, Runnable task) {
    return CLOCK.scheduleWithFixedDelay(
        () -> now(task), period.toMillis(), period.toMillis(), TimeUnit.MILLISECONDS);
  }

  private static Thread daemon(Runnable task) {
    // Inherited thread locals would keep alive the Spark job that happened to start the thread.
    Thread thread = new Thread(null, task, "eachbatch-timer", 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
