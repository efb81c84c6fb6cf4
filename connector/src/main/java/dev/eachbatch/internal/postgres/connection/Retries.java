package dev.eachbatch.internal.postgres.connection;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException.Kind;
import dev.failsafe.Failsafe;
import dev.failsafe.FailsafeException;
import dev.failsafe.RetryPolicy;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tries again after transient failures, backing off with jitter. */
public final class Retries {
  private static final Logger LOG = LoggerFactory.getLogger(Retries.class);

  /** How long retries go on after the first failure: enough for a restart or a failover. */
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private static final int FIRST_CONTACT_RETRIES = 3;

  private Retries() {}

  public static <T> T run(Supplier<T> attempt) {
    return run(attempt, System::nanoTime);
  }

  static <T> T run(Supplier<T> attempt, LongSupplier nanos) {
    AtomicReference<@Nullable Long> first = new AtomicReference<>();
    return run(
        -1,
        failure -> {
          long now = nanos.getAsLong();
          first.compareAndSet(null, now);
          return now - requireNonNull(first.get()) < PATIENCE.toNanos();
        },
        attempt);
  }

  /** Retries only a few times. On first contact, a wrong address is likelier than an outage. */
  static <T> T briefly(Supplier<T> attempt) {
    try {
      return run(
          FIRST_CONTACT_RETRIES,
          failure -> ExceptionUtils.indexOfType(failure, SocketTimeoutException.class) < 0,
          attempt);
    } catch (PostgresException failure) {
      // The last job's connections may still be idle in the pool of this JVM or of an executor.
      Predicate<PostgresException> tooMany = each -> each.state().equals("53300");
      if (!tooMany.test(failure)) {
        throw failure;
      }
      return run(FIRST_CONTACT_RETRIES + 1, tooMany, attempt);
    }
  }

  private static <T> T run(int retries, Predicate<PostgresException> also, Supplier<T> attempt) {
    RetryPolicy<Object> policy =
        RetryPolicy.builder()
            .handleIf(e -> e instanceof PostgresException f && f.passing() && also.test(f))
            .withMaxRetries(retries)
            .withBackoff(Duration.ofMillis(100), Duration.ofSeconds(5))
            .withJitter(0.25)
            .onRetry(e -> LOG.warn("Trying again after: {}", e.getLastException().getMessage()))
            .build();
    try {
      return Failsafe.with(policy).get(attempt::get);
    } catch (PostgresException e) {
      throw e.spent();
    } catch (FailsafeException e) {
      throw PostgresException.permanent(Kind.UNAVAILABLE, "it was interrupted", e);
    }
  }
}
