package dev.eachbatch;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.count.CountProgress;
import dev.eachbatch.internal.count.Counter;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Counts rows inside the walk's own queries. Each method returns a new count with that setting. */
public final class Count {
  private final ResolvedTable target;
  private final Supplier<Session> sessions;
  private final Optional<Duration> maxRunTime;
  private final Predicate<CountResult> stop;
  private final Optional<String> token;

  Count(ResolvedTable target, Supplier<Session> sessions) {
    this(target, sessions, Optional.empty(), soFar -> false, Optional.empty());
  }

  private Count(
      ResolvedTable target,
      Supplier<Session> sessions,
      Optional<Duration> maxRunTime,
      Predicate<CountResult> stop,
      Optional<String> token) {
    this.target = target;
    this.sessions = sessions;
    this.maxRunTime = maxRunTime;
    this.stop = stop;
    this.token = token;
  }

  /** Stops after the first batch that ends later than this. A run always counts at least one. */
  public Count maxRunTime(Duration time) {
    if (time.isNegative()) {
      throw Errors.configuration("maxRunTime is %s: give a duration that is not negative.", time);
    }
    return new Count(target, sessions, Optional.of(time), stop, token);
  }

  /** Stops after the first batch at which the condition holds of the count so far. */
  public Count stopWhen(Predicate<CountResult> condition) {
    return new Count(target, sessions, maxRunTime, condition, token);
  }

  /**
   * Goes on from the {@link CountResult#token()} of an earlier run; null starts from the beginning.
   */
  public Count resumeFrom(@Nullable String earlier) {
    return new Count(target, sessions, maxRunTime, stop, Optional.ofNullable(earlier));
  }

  public CountResult run() {
    long start = System.nanoTime();
    ResolvedTable now = target.reload();
    Options options = now.options();
    now.advice().forEach(LoggerFactory.getLogger(Count.class)::warn);
    boolean own = now.opensSnapshot() && now.key().isPresent();
    try (Session session = sessions.get();
        HeldSnapshot snapshot =
            own ? HeldSnapshot.open(options, "count", false).orElse(null) : null) {
      Counter counter =
          new Counter(
              session,
              now,
              snapshot == null ? options.find(Option.SNAPSHOT_ID) : Optional.of(snapshot.id()));
      CountProgress progress =
          token
              .map(text -> CountProgress.resume(now, text))
              .orElseGet(() -> CountProgress.start(now));
      while (!progress.done()) {
        progress = own && snapshot == null ? counter.finish(progress) : counter.step(progress);
        Duration taken = Duration.ofNanos(System.nanoTime() - start);
        if (stop.test(result(progress))
            || maxRunTime.filter(most -> taken.compareTo(most) >= 0).isPresent()) {
          break;
        }
      }
      return result(progress);
    }
  }

  private static CountResult result(CountProgress progress) {
    return new CountResult(progress.count(), progress.done(), progress.token());
  }
}
