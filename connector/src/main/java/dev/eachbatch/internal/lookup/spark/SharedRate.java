package dev.eachbatch.internal.lookup.spark;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Enforces maxRowsPerSecond across tasks whose number we do not know. The driver keeps an account
 * for each rate, and tells each task how long to wait.
 */
public record SharedRate(String id, long perSecond) implements Serializable {
  private static final String ENDPOINT = "eachbatch-rates";

  /** For each account, the nanoTime until which its rate is used up. */
  private static final Map<Object, Long> PAID = new LRUMap<>(1000);

  /** Opens an account on the driver. Empty if the options set no rate, or Spark is not running. */
  public static Optional<SharedRate> of(Options options) {
    Optional<Long> rate =
        options.find(Option.MAX_ROWS_PER_SECOND).filter(unused -> DriverEndpoint.sparkRuns());
    rate.ifPresent(unused -> DriverEndpoint.startOnce(ENDPOINT, SharedRate::account));
    return rate.map(perSecond -> new SharedRate(UUID.randomUUID().toString(), perSecond));
  }

  /** Reports the rows that a task has fetched, and returns how long the task must wait. */
  Duration charge(long rows) {
    List<?> request = List.of(id, rows * 1_000_000_000L / perSecond);
    return Duration.ofNanos((Long) DriverEndpoint.ask(ENDPOINT, request).get(0));
  }

  private static synchronized List<?> account(List<?> request) {
    long now = System.nanoTime();
    long paid = Math.max(now, PAID.getOrDefault(request.get(0), now)) + (Long) request.get(1);
    PAID.put(request.get(0), paid);
    return List.of(paid - now);
  }
}
