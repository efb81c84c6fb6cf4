package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Halving;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.Supplier;

/**
 * Sizes the batches that one task writes. The size follows how long batches take, and is halved
 * after a timeout or a lock conflict.
 */
public final class BatchSizer {
  public static final long FIRST_ROWS = 1000;

  /**
   * Batches grow while a filter matches nothing, so this limit bounds the first batch in which
   * every row matches.
   */
  private static final long MOST_ROWS = 100_000;

  /** The SQLSTATEs of a lock timeout, a deadlock, and a transaction that was idle for too long. */
  private static final Set<String> CONTENDED = Set.of("55P03", "40P01", "25P03");

  private final Optional<BatchTime> target;
  private final Duration timeout;
  private final Clock clock;
  private final long most;
  private long rows;
  private long tried;

  private final Supplier<Duration> walTime;

  /** The supplier tells how long the last batch's WAL takes to write at maxWalRate. */
  public BatchSizer(
      Options options, RowRate rate, BatchTime time, Clock clock, Supplier<Duration> walTime) {
    this.walTime = walTime;
    Optional<Long> given = options.find(Option.BATCH_ROWS);
    this.target = Optional.of(time).filter(unused -> given.isEmpty());
    this.timeout = Settings.basic(options).timeout();
    this.clock = clock;
    this.most = rate.cap(given.orElse(MOST_ROWS));
    this.rows = Math.min(most, given.orElse(FIRST_ROWS));
  }

  /** The size of the next batch. */
  public long rows() {
    return probes() ? 1 : rows;
  }

  /** The size of most batches. */
  public long usualRows() {
    return rows;
  }

  private boolean probes() {
    return target.filter(BatchTime::probes).isPresent();
  }

  /**
   * Shrinks the batch to what maxWalRate allows in 25 ms, so that WAL comes evenly. A batch of up
   * to a hundred rows may use half a second's worth.
   */
  private void fitWal(long nanos) {
    if (nanos > 0) {
      rows =
          (long)
              Math.max(
                  1,
                  Math.min(
                      (double) rows,
                      Math.max(tried * 2.5e7 / nanos, Math.min(100, tried * 5e8 / nanos))));
    }
  }

  /**
   * Runs a batch until it succeeds. The batch takes its size from {@link #rows}, and reports it to
   * {@link #trying}.
   *
   * @param narrowed the permanent failures for which the batch is halved too, to find the row at
   *     fault
   */
  public <T> T run(Supplier<T> batch, Predicate<PostgresException> narrowed) {
    while (true) {
      try {
        return new Halving(timeout, "")
            .run(() -> Retries.run(() -> attempt(batch)), this::halve, () -> "it");
      } catch (PostgresException failure) {
        if (!narrowed.test(failure) || !halve()) {
          throw failure;
        }
      }
    }
  }

  /** Estimates how many batches a task needs for that many rows, at that many rows a second. */
  public long estimate(long all, double perSecond) {
    long steady =
        (long)
            Math.max(
                1,
                Math.min(
                    (double) most,
                    target
                        .map(time -> perSecond * time.target().toMillis() / 1000)
                        .orElse((double) most)));
    long batches = 0;
    long left = all;
    // The first batch has its size before any time is known.
    for (long size = rows; (batches == 0 || size < steady) && left > 0; size *= 2, batches++) {
      left -= size;
    }
    return batches + (Math.max(0, left) + steady - 1) / steady;
  }

  private boolean halve() {
    rows = tried > 1 ? tried / 2 : rows;
    return tried > 1;
  }

  /** Notes how many rows the running batch really has, which may be fewer than it was offered. */
  public void trying(long batchRows) {
    tried = batchRows;
  }

  private <T> T attempt(Supplier<T> batch) {
    long start = clock.nanos();
    tried = 0;
    try {
      T result = batch.get();
      if (tried > 0) {
        long nanos = Math.max(1, clock.nanos() - start);
        Duration wal = walTime.get();
        if (!probes()) {
          adapt(nanos);
          fitWal(wal.toNanos());
        }
        target.ifPresent(time -> time.took(Duration.ofNanos(nanos)));
      }
      return result;
    } catch (PostgresException failure) {
      // A smaller batch holds fewer locks, and wastes less work when it meets the same row again. A
      // batch whose connection was lost after its time was up may have been too large to send.
      boolean late = !timeout.isZero() && clock.nanos() - start >= timeout.toNanos();
      if (late || CONTENDED.contains(failure.state())) {
        halve();
      }
      throw failure;
    }
  }

  private void adapt(long nanos) {
    long wanted =
        Math.min(
            target.map(time -> time.target().toNanos()).orElse(Long.MAX_VALUE),
            timeout.isZero() ? Long.MAX_VALUE : timeout.toNanos() / 2);
    double fitting = (double) tried * wanted / nanos;
    // Round trips are slow whatever the size, so time alone does not shrink a batch to nothing.
    long least = target.isEmpty() || nanos < wanted ? rows : Math.min(rows, Math.max(10, rows / 4));
    rows = (long) Math.min((double) most, Math.max((double) least, Math.min(fitting, 2.0 * rows)));
  }
}
