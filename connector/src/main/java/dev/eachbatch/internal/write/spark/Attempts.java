package dev.eachbatch.internal.write.spark;

import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/**
 * On the driver, what the attempts at each partition of one write have left. Spark tells a retry
 * nothing of them, and an executor that is lost takes its own memory along.
 */
final class Attempts {
  /**
   * What they have left.
   *
   * @param rows the most that may have been written
   * @param error what stopped the one that wrote them, packed; or empty
   */
  record Trace(long rows, List<?> error) {
    static final Trace NONE = new Trace(0, List.of());
    static final Trace UNKNOWN = new Trace(Long.MAX_VALUE, List.of());
  }

  private final DriverEndpoint endpoint = new DriverEndpoint(this::exchange);
  private final String name = "eachbatch-write-" + UUID.randomUUID();
  private final Map<Object, List<?>> messages = new HashMap<>();

  /** Answers tasks, until {@link #stop}, under the name that it returns. */
  String start() {
    endpoint.start(name);
    return name;
  }

  void stop() {
    endpoint.stop();
  }

  /** In a task: records a partition's trace, and returns the one before. */
  static Trace swap(String name, int partition, Trace trace) {
    List<?> before = DriverEndpoint.ask(name, List.of(partition, trace.rows(), trace.error()));
    return before.isEmpty() ? Trace.NONE : new Trace((Long) before.get(1), (List<?>) before.get(2));
  }

  private synchronized List<?> exchange(List<?> message) {
    List<?> before = messages.put(message.get(0), message);
    return before == null ? List.of() : before;
  }
}
