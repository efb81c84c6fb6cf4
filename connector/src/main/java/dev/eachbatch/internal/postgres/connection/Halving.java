package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException.Kind;
import java.time.Duration;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * Retries a statement that timed out with half as many rows.
 *
 * @param remedy what may help besides a longer timeout, beginning with a comma; or ""
 */
public record Halving(Duration timeout, String remedy) {
  /**
   * Runs a step, and again after each timeout for as long as {@code halve} makes it smaller.
   *
   * @param subject names the step in the error for when it can be no smaller
   */
  public <T> T run(Supplier<T> step, BooleanSupplier halve, Supplier<?> subject) {
    while (true) {
      try {
        return step.get();
      } catch (PostgresException failure) {
        if (!failure.timedOut()) {
          throw failure;
        } else if (!halve.getAsBoolean()) {
          throw failure.finalAs(
              Kind.CONFIGURATION,
              "%s takes longer than statementTimeout (%d ms) and cannot be halved any further. Raise statementTimeout%s"
                  .formatted(subject.get(), timeout.toMillis(), remedy));
        }
      }
    }
  }

  /** Whether a step of twice the size would still be well within the timeout. */
  public boolean quick(Duration elapsed) {
    return timeout.isZero() || elapsed.compareTo(timeout.dividedBy(4)) < 0;
  }
}
