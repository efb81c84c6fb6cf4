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
 * maxRowsPerSecond for tasks whose number we neither choose nor know. The driver keeps the account.
 *
 * @param id of that account
 */
public record SharedRate(String id, long perSecond) implements Serializable {
  private static final String ENDPOINT = "eachbatch-rates";

  /** By id, the moment up to which rows have been paid for. */
  private static final Map<Object, Long> PAID = new LRUMap<>(1000);

  /** On the driver. Empty if the options set no rate, or Spark has not started. */
  public static Optional<SharedRate> of(Options options) {
    Optional<Long> rate =
        options.find(Option.MAX_ROWS_PER_SECOND).filter(unused -> DriverEndpoint.sparkRuns());
    rate.ifPresent(unused -> DriverEndpoint.startOnce(ENDPOINT, SharedRate::account));
    return rate.map(perSecond -> new SharedRate(UUID.randomUUID().toString(), perSecond));
  }

  /** In a task: returns how long to wait for rows that it has fetched. */
  Duration charge(long rows) {
    return Duration.ofNanos(
        (Long) DriverEndpoint.ask(ENDPOINT, List.of(id, rows * 1_000_000_000L / perSecond)).get(0));
  }

  private static synchronized List<?> account(List<?> request) {
    long now = System.nanoTime();
    long paid = Math.max(now, PAID.getOrDefault(request.get(0), now)) + (Long) request.get(1);
    PAID.put(request.get(0), paid);
    return List.of(paid - now);
  }
}
