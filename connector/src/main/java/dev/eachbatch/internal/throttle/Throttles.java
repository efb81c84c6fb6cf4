package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.postgres.connection.Session;
import java.time.Duration;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/**
 * Makes a task wait between its batches: for batchPause, for maxRowsPerSecond and for the health
 * signals.
 */
public final class Throttles {
  /** How often a reason to wait is looked at again. */
  public static final Duration POLL = Duration.ofMillis(250);

  /** How often a waiting task logs its reason. */
  private static final Duration REMINDER = Duration.ofSeconds(30);

  private final Clock clock;
  private final RowRateLimiter limiter;
  private final Signals signals;
  private long remindedAt;

  Throttles(Clock clock, RowRateLimiter limiter, Signals signals) {
    this.clock = clock;
    this.limiter = limiter;
    this.signals = signals;
    this.remindedAt = clock.nanos() - REMINDER.toNanos();
  }

  /** The supplier names the table that the task is working on, for yieldToAutovacuum. */
  public static Throttles of(Session session, RowRate rate, Health health, Supplier<String> table) {
    Clock clock = session.link();
    Backpressure signals = new Backpressure(session, health, table);
    return new Throttles(clock, new RowRateLimiter(rate, clock), signals);
  }

  public RowRateLimiter limiter() {
    return limiter;
  }

  /** Returns why the last batch came late, if maxWalRate sets the pace. */
  public Optional<String> takePace() {
    return signals.takePace();
  }

  /** Returns a sizer for the batches that these throttles pace. */
  public BatchSizer sizer(Health health, RowRate rate, BatchTime time) {
    writing(rate);
    return new BatchSizer(
        health.options(),
        rate,
        time,
        clock,
        () -> {
          signals.countWal();
          return signals.takeWalTime();
        });
  }

  /** Makes maxWalRate apply. {@link #sizer} does that too. */
  public Throttles writing(RowRate rate) {
    signals.writesAmong(rate.tasks());
    return this;
  }

  /**
   * Rests, and then waits for as long as a signal gives a reason. The log names the waiting job by
   * {@code job}.
   */
  public void await(Duration rest, String job) {
    await(rest, job, () -> false);
  }

  /**
   * Waits as {@link #await(Duration, String)} does, but returns false as soon as there is a reason
   * to wait and {@code givesUp} is true.
   */
  public boolean await(Duration rest, String job, BooleanSupplier givesUp) {
    rest(rest);
    long start = clock.nanos();

    for (var why = signals.reason(); why.isPresent(); why = signals.reason()) {
      if (givesUp.getAsBoolean()) {
        return false;
      } else if (clock.since(remindedAt).compareTo(REMINDER) >= 0) {
        remindedAt = clock.nanos();
        LoggerFactory.getLogger(Throttles.class)
            .warn(
                "The {} is waiting: {}. It has waited for {} s.",
                job,
                why.get(),
                clock.since(start).toSeconds());
      }
      clock.pause(POLL);
    }
    return true;
  }

  /**
   * Calls {@code turn} again and again, each time after a rest and once the row rate allows it. A
   * turn is told of any reason to wait, and returns how long to rest before the next, or empty if
   * it was the last.
   */
  public void takeTurns(Duration first, Function<Optional<String>, Optional<Duration>> turn) {
    for (var rest = Optional.of(first); rest.isPresent(); rest = turn.apply(signals.reason())) {
      rest(rest.get());
    }
  }

  private void rest(Duration rest) {
    if (!rest.isZero() || limiter.owes()) {
      signals.countWal();
    }
    limiter.settle();
    clock.pause(rest);
  }
}
