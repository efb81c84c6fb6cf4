package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException.Kind;
import java.time.Duration;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * Answers a statement's timeout with a smaller statement.
 *
 * @param remedy what else than a longer timeout may help, after a comma; or empty
 */
public record Halving(Duration timeout, String remedy) {
  /**
   * Runs a step, and again after each timeout for as long as {@code halve} makes it smaller.
   *
   * @param subject names the step that can be no smaller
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
