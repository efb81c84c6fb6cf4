package dev.eachbatch.internal.postgres.connection;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class RetriesTest {
  private final AtomicLong nanos = new AtomicLong();
  private final AtomicInteger attempts = new AtomicInteger();

  private Object failAfterAMinute() {
    attempts.incrementAndGet();
    nanos.addAndGet(Duration.ofMinutes(1).toNanos());
    throw PostgresException.passing("the server is down");
  }

  @Test
  void retriesWithinRetriesShareTheTwoMinutes() {
    assertThatThrownBy(
            () -> Retries.run(() -> Retries.run(this::failAfterAMinute, nanos::get), nanos::get))
        .hasMessage("the server is down");
    assertThat(attempts).hasValue(3);
  }
}
