package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.postgres.connection.Session;
import java.time.Duration;
import java.util.Optional;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/** All that makes a task that writes wait between its batches. */
public final class Throttles {
  /** How often a reason to wait is looked at again. */
  public static final Duration POLL = Duration.ofMillis(250);

  /** How often a task that waits says so. */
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

  /** The table is the one that the task is at. */
  public static Throttles of(Session session, RowRate rate, Health health, Supplier<String> table) {
    Clock clock = session.link();
    Backpressure signals = new Backpressure(session, health, table);
    return new Throttles(clock, new RowRateLimiter(rate, clock), signals);
  }

  public RowRateLimiter limiter() {
    return limiter;
  }

  /** Why the last batch came late, if maxWalRate sets the pace. */
  public Optional<String> takePace() {
    return signals.takePace();
  }

  /** For the batches that these throttles pace. */
  public BatchSizer sizer(Health health, RowRate rate) {
    writing(rate);
    return new BatchSizer(
        health.options(),
        rate,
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
   * Rests, and then waits for as long as there is a reason. The log tells of that, with these words
   * for the job.
   */
  public void await(Duration rest, String job) {
    await(rest, job, () -> false);
  }

  /** Likewise. It returns false if it has given up. */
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
   * Gives turns, each after a rest and once the rate allows it. A turn is told of any reason to
   * wait, and returns how long to rest before the next, or empty if it was the last.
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
