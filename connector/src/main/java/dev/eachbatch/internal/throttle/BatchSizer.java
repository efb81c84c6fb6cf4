package dev.eachbatch.internal.throttle;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Retries;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.sql.Settings;
import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;

/** The size of the batches that one task writes: it follows their time, and halves on trouble. */
public final class BatchSizer {
  public static final long FIRST_ROWS = 1000;

  /**
   * Batches grow large where a filter matches nothing. This bounds the first in which it matches
   * all.
   */
  private static final long MOST_ROWS = 100_000;

  /** A lock timeout, a deadlock, and too long a rest inside the transaction. */
  private static final Set<String> CONTENDED = Set.of("55P03", "40P01", "25P03");

  private final Optional<Duration> target;
  private final Duration timeout;
  private final long most;
  private long rows;
  private long tried;

  /** No batch is larger than a second's share of maxRowsPerSecond among that many tasks. */
  public BatchSizer(Options options, int tasks) {
    Optional<Long> given = options.find(Option.BATCH_ROWS);
    this.target = Optional.of(options.get(Option.BATCH_TIME)).filter(time -> given.isEmpty());
    this.timeout = Settings.basic(options).timeout();
    this.most =
        Math.min(
            given.orElse(MOST_ROWS),
            options
                .find(Option.MAX_ROWS_PER_SECOND)
                .map(rate -> Math.max(1, rate / tasks))
                .orElse(Long.MAX_VALUE));
    this.rows = Math.min(most, given.orElse(FIRST_ROWS));
  }

  public long rows() {
    return rows;
  }

  /**
   * Runs a batch, which takes its size from {@link #rows} and reports it to {@link #trying}, until
   * it succeeds.
   *
   * @param narrowed the permanent failures for which it is halved too, to find the row at fault
   */
  public <T> T run(Supplier<T> batch, java.util.function.Predicate<PostgresException> narrowed) {
    while (true) {
      try {
        return Retries.run(() -> attempt(batch));
      } catch (PostgresException failure) {
        boolean slow = failure.timedOut();
        if (tried > 1 && (slow || narrowed.test(failure))) {
          rows = tried / 2;
        } else if (slow) {
          throw PostgresException.permanent(
              Kind.CONFIGURATION,
              "it takes longer than statementTimeout (%d ms) and cannot be halved any further. Raise statementTimeout"
                  .formatted(timeout.toMillis()),
              failure.getCause());
        } else {
          throw failure;
        }
      }
    }
  }

  /** How many rows the running batch has, which at the end is fewer than it was offered. */
  public void trying(long batchRows) {
    tried = batchRows;
  }

  private <T> T attempt(Supplier<T> batch) {
    long start = System.nanoTime();
    tried = 0;
    try {
      T result = batch.get();
      if (tried > 0) {
        adapt(Math.max(1, System.nanoTime() - start));
      }
      return result;
    } catch (PostgresException failure) {
      // A smaller batch holds fewer locks, and wastes less work when it meets the same row again.
      // One whose connection was lost after its time was up may have been too large to send.
      boolean late = !timeout.isZero() && System.nanoTime() - start >= timeout.toNanos();
      if (tried > 1 && (late || CONTENDED.contains(failure.state()))) {
        rows = tried / 2;
      }
      throw failure;
    }
  }

  private void adapt(long nanos) {
    long wanted =
        Math.min(
            target.map(Duration::toNanos).orElse(Long.MAX_VALUE),
            timeout.isZero() ? Long.MAX_VALUE : timeout.toNanos() / 2);
    double fitting = (double) tried * wanted / nanos;
    // Round trips are slow whatever the size, so time alone does not shrink a batch to nothing.
    long least = target.isEmpty() || nanos < wanted ? rows : Math.min(rows, Math.max(10, rows / 4));
    rows = (long) Math.min((double) most, Math.max((double) least, Math.min(fitting, 2.0 * rows)));
  }
}
