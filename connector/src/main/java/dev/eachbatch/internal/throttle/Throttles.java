package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.jdbc.Session;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;

/** All that makes a task that writes wait between its batches. */
public record Throttles(Clock clock, RowRateLimiter limiter, Supplier<Optional<String>> reason) {
  /** How often a reason to wait is looked at again. */
  public static final Duration POLL = Duration.ofMillis(250);

  public static Throttles of(Session session, RowRate rate, int replicas) {
    Clock clock = session.link();
    return new Throttles(
        clock, new RowRateLimiter(rate, clock), new Backpressure(session, replicas)::reason);
  }

  /**
   * Gives turns, each after a rest and once the rate allows it. A turn is told of any reason to
   * wait, and returns how long to rest before the next, or empty if it was the last.
   */
  public void takeTurns(Duration first, Function<Optional<String>, Optional<Duration>> turn) {
    for (var rest = Optional.of(first); rest.isPresent(); rest = turn.apply(reason.get())) {
      limiter.settle();
      clock.pause(rest.get());
    }
  }
}
