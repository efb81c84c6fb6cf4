package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.postgres.connection.Halving;
import java.time.Duration;
import java.util.function.LongFunction;
import java.util.function.Supplier;

/** The size of a walk's steps: halved by a timeout, and doubled again by a quick step. */
public final class StepSizer {
  private final Halving halving;
  private final Supplier<Duration> elapsed;
  private long most = Integer.MAX_VALUE;

  /** {@code elapsed} tells how long the last statement took. */
  public StepSizer(Duration timeout, Supplier<Duration> elapsed) {
    this.halving = new Halving(timeout, ", or see plan() for an index that would help");
    this.elapsed = elapsed;
  }

  public <T> T take(long rows, LongFunction<T> step) {
    T result =
        halving.run(
            () -> step.apply(Math.min(rows, most)),
            () -> halve(rows),
            () -> "a step over a single key");
    most *= most < rows && halving.quick(elapsed.get()) ? 2 : 1;
    return result;
  }

  private boolean halve(long rows) {
    long tried = Math.min(rows, most);
    most = Math.max(1, tried / 2);
    return tried > 1;
  }
}
