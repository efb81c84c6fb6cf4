package dev.eachbatch.internal.jdbc;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException.Kind;
import dev.failsafe.Failsafe;
import dev.failsafe.FailsafeException;
import dev.failsafe.RetryPolicy;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tries again after transient failures, backing off with jitter. */
public final class Retries {
  private static final Logger LOG = LoggerFactory.getLogger(Retries.class);

  /** About two minutes: enough for a restart or a failover. */
  private static final RetryPolicy<Object> PATIENT = policy(30, failure -> true);

  /** For the first contact, where a wrong address is likelier than an outage. */
  static final RetryPolicy<Object> BRIEF =
      policy(
          3,
          failure ->
              !(requireNonNull(failure.getCause()).getCause() instanceof SocketTimeoutException));

  private Retries() {}

  public static <T> T run(Supplier<T> attempt) {
    return run(PATIENT, attempt);
  }

  static <T> T run(RetryPolicy<Object> policy, Supplier<T> attempt) {
    try {
      return Failsafe.with(policy).get(attempt::get);
    } catch (FailsafeException e) {
      throw PostgresException.permanent(Kind.UNAVAILABLE, "it was interrupted", e);
    }
  }

  private static RetryPolicy<Object> policy(int retries, Predicate<PostgresException> also) {
    return RetryPolicy.builder()
        .handleIf(e -> e instanceof PostgresException f && f.passing() && also.test(f))
        .withMaxRetries(retries)
        .withBackoff(Duration.ofMillis(100), Duration.ofSeconds(5))
        .withJitter(0.25)
        .onRetry(e -> LOG.warn("Trying again after: {}", e.getLastException().getMessage()))
        .build();
  }
}
