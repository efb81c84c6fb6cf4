package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Parallel;
import dev.eachbatch.internal.copy.job.spark.JobErrors;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * Works on several tables at once. One's failure does not stop the others, and is kept for the end.
 */
final class PerTableRunner {
  /** Most of the time of a small table goes into waiting for its commits. */
  private static final int AT_ONCE = 4;

  private static final int MOST_TOLD = 10;

  private final SparkSession spark;
  private final String title;
  private final String tag = "eachbatch-" + UUID.randomUUID();
  private final Map<String, EachBatchException> failures = new ConcurrentSkipListMap<>();
  private volatile @Nullable EachBatchException fatal;

  /** The title is one word. */
  PerTableRunner(SparkSession spark, String title) {
    this.spark = spark;
    this.title = title;
  }

  /**
   * Whether each other table would meet the same, after as long a wait: the server is gone, or the
   * job was cancelled.
   */
  static boolean endsAll(EachBatchException error) {
    return error.kind() == Kind.UNAVAILABLE
        && (error.sqlState().orElse("").matches("08.*|57P0.")
            || String.valueOf(error.getMessage())
                .matches(
                    "(?s).*\\s(cancelled|interrupted|shut down)[\\s.].*|.* (cancelled|interrupted)"));
  }

  /** Runs {@code tick} on this thread meanwhile, a few times a second. */
  <T> void each(Collection<T> items, Function<T, String> naming, Consumer<T> work, Runnable tick) {
    Parallel.forEach(
        items,
        AT_ONCE,
        item -> {
          prepareThread(naming.apply(item));
          if (fatal == null) {
            attempt(naming.apply(item), () -> work.accept(item));
          }
        },
        () -> fatal = Errors.unavailable("The %s was interrupted.", title),
        () -> {
          if (fatal == null) {
            tick.run();
          } else {
            spark.sparkContext().cancelJobsWithTag(tag);
          }
        });
    if (fatal != null) {
      throw fatal;
    }
  }

  void attempt(String table, Runnable work) {
    try {
      work.run();
    } catch (Exception e) {
      // Scala does not declare its exceptions.
      fail(table, JobErrors.of(e, "Cannot " + title + " " + table));
    }
  }

  void fail(String table, EachBatchException error) {
    failures.put(table, Errors.about(table, error));
    if (endsAll(error) && fatal == null) {
      fatal = Errors.about(table, error);
    }
  }

  /**
   * Fails if a table has. The kind is that of one which another run would not mend, if there is
   * one.
   */
  void finish(String others) {
    List<EachBatchException> errors =
        failures.values().stream()
            .sorted(
                Comparator.comparing(
                    error -> error.kind() == Kind.CHANGED || error.kind() == Kind.UNAVAILABLE))
            .toList();
    if (!errors.isEmpty()) {
      String messages =
          errors.stream()
              .map(EachBatchException::getMessage)
              .distinct()
              .limit(MOST_TOLD)
              .collect(joining("\n"));
      EachBatchException all =
          Errors.reworded(
              errors.get(0),
              "%s\nThe %s has failed for %s. %s"
                  .formatted(messages, title, String.join(", ", failures.keySet()), others)
                  .strip());
      errors.stream().skip(1).forEach(all::addSuppressed);
      throw all;
    }
  }

  /**
   * Spark 3.5 refuses to write a date before 1582 unless it is told the calendar. A session's own
   * setting prevails.
   */
  private void prepareThread(String table) {
    SparkSession.setActiveSession(spark);
    SparkContext context = spark.sparkContext();
    context.addJobTag(tag);
    context.setJobDescription("eachbatch " + title + " " + table);
    context.setLocalProperty("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED");
    context.setLocalProperty("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED");
  }
}
