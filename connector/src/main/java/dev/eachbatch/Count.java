package dev.eachbatch;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.count.CountProgress;
import dev.eachbatch.internal.read.count.Counter;
import dev.eachbatch.internal.spark.compat.Cancellation;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.spark.SparkContext;
import org.jspecify.annotations.Nullable;

/**
 * Counts a table's rows batch by batch, so that no statement runs long and the count can stop and
 * resume. Each setter returns a new count. Get one from {@link EachBatch#count}.
 */
public final class Count {

  private final SparkContext context;
  private final Sessions sessions;
  private final Duration maxRunTime;
  private final Predicate<CountResult> stop;
  private final Optional<String> token;

  Count(SparkContext context, Sessions sessions) {
    this(context, sessions, ChronoUnit.FOREVER.getDuration(), soFar -> false, Optional.empty());
  }

  private Count(
      SparkContext context,
      Sessions sessions,
      Duration maxRunTime,
      Predicate<CountResult> stop,
      Optional<String> token) {

    this.context = context;
    this.sessions = sessions;
    this.maxRunTime = maxRunTime;
    this.stop = stop;
    this.token = token;
  }

  /** Stops after the first batch that ends beyond this time. A run counts at least one batch. */
  public Count maxRunTime(Duration time) {
    Errors.refuse(
        time.isNegative(), "maxRunTime is %s: give a duration that is not negative.", time);
    return new Count(context, sessions, time, stop, token);
  }

  /** Stops after the first batch at which the count so far meets the condition. */
  public Count stopWhen(Predicate<CountResult> condition) {
    return new Count(context, sessions, maxRunTime, condition, token);
  }

  /**
   * Resumes from an earlier run's {@link CountResult#token()}, or starts afresh if that is null.
   */
  public Count resumeFrom(@Nullable String earlier) {
    return new Count(context, sessions, maxRunTime, stop, Optional.ofNullable(earlier));
  }

  /** Counts on the driver, until all rows are counted or a stop setting applies. */
  public CountResult run() {
    long start = System.nanoTime();
    Predicate<CountProgress> over =
        progress ->
            stop.test(result(progress))
                || maxRunTime.compareTo(Duration.ofNanos(System.nanoTime() - start)) <= 0;
    try (Cancellation cancelled = Cancellation.ofGroup(context, "count")) {
      return result(Counter.run(sessions, token, cancelled, over));
    }
  }

  private static CountResult result(CountProgress progress) {
    return new CountResult(progress.count(), progress.done(), progress.token());
  }
}
