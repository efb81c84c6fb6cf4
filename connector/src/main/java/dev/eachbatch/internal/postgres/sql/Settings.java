package dev.eachbatch.internal.postgres.sql;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.io.Serializable;
import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/**
 * The settings of one transaction. All are LOCAL: through a pooler, a session's SET would reach
 * other clients and miss our next transaction.
 */
public record Settings(Map<String, String> values, Duration timeout) implements Serializable {
  private static final String SEND_TIMEOUT = "tcp_user_timeout";
  private static final Duration LEAST_GRACE = Duration.ofSeconds(3);
  private static final Duration MOST_GRACE = Duration.ofSeconds(30);

  /** For the catalog and the like: timeouts, and the server's own choice of plans. */
  public static Settings basic(Options options) {
    Duration timeout =
        options.givenTimeout().orElseGet(() -> options.get(Option.STATEMENT_TIMEOUT));
    Settings settings = unlimited(options).limitedTo(timeout).off("jit");
    if (timeout.isZero()) {
      return settings;
    }
    // A client that has frozen, or vanished while it was being sent rows, must not keep its locks.
    return settings
        .with("idle_in_transaction_session_timeout", millis(timeout.plusMinutes(1)))
        .with(
            SEND_TIMEOUT, settings.values.getOrDefault(SEND_TIMEOUT, millis(settings.patience())));
  }

  /**
   * For the one transaction that publishes a write, which waits for no lock and may take any time.
   */
  public static Settings publishing(Options options) {
    return basic(options).limitedTo(Duration.ZERO);
  }

  /** For one streamed statement, which no timeout of ours could halve. */
  public static Settings single(Options options) {
    return options.givenTimeout().map(unlimited(options)::limitedTo).orElse(unlimited(options));
  }

  /** Those of {@link #single}, in the same time zone as these. */
  public Settings asSingle(Options options) {
    return single(options).with("TimeZone", requireNonNull(values.get("TimeZone")));
  }

  /** For a range: without statistics, the planner might scan the whole table for each. */
  public static Settings batch(Options options) {
    return basic(options)
        .inIndexOrder()
        .off("enable_seqscan")
        .with("max_parallel_workers_per_gather", "0");
  }

  /** For the walk, which needs its index in order, and boundaries that read back exactly. */
  public static Settings walk(Options options) {
    return batch(options)
        .off("enable_bitmapscan")
        .with("DateStyle", "ISO")
        .with("IntervalStyle", "postgres");
  }

  private static Settings unlimited(Options options) {
    return new Settings(options.endpoint().timers(), Duration.ZERO)
        .with("lock_timeout", millis(options.get(Option.LOCK_TIMEOUT)))
        // Or NULL in the text of an array would be a string.
        .with("array_nulls", "on")
        .with("extra_float_digits", "3");
  }

  /** Misled by statistics, the planner might sort the rows of another index, and not use ours. */
  private Settings inIndexOrder() {
    return off("enable_sort").off("enable_incremental_sort");
  }

  /** For a user's SQL that cannot do without a sort: the penalty would drown every other cost. */
  public Settings sorting() {
    return with("enable_sort", "on");
  }

  /** Joins by index lookups, so that the other table is not scanned whole for each batch. */
  public Settings nestedLoops() {
    return off("enable_hashjoin").off("enable_mergejoin");
  }

  public Settings off(String name) {
    return with(name, "off");
  }

  public Settings with(String name, String value) {
    Map<String, String> more = new LinkedHashMap<>(values);
    more.put(name, value);
    return new Settings(more, timeout);
  }

  /** How long the server may be silent before it counts as lost; or zero, with no timeout. */
  public Duration patience() {
    Duration grace =
        Collections.max(List.of(LEAST_GRACE, Collections.min(List.of(timeout, MOST_GRACE))));
    return timeout.isZero() ? timeout : timeout.plus(grace);
  }

  /** Likewise for a connection's first statement, which always has a limit. */
  public Duration patienceToConnect() {
    return timeout.isZero() ? MOST_GRACE.multipliedBy(2) : patience();
  }

  /** The one statement that applies them. It also tells which process runs the transaction. */
  public String statement() {
    StringJoiner outputs = new StringJoiner(", ", "SELECT ", "").add(BackendSql.IDENTITY);
    values.forEach(
        (name, value) -> {
          String set = "set_config(%s, %s, true)".formatted(Quote.text(name), Quote.text(value));
          // Other systems lack it, and would say so in their log each time.
          outputs.add(
              name.equals(SEND_TIMEOUT)
                  ? "CASE WHEN version() ~ 'linux' THEN " + set + " END"
                  : set);
        });
    return outputs.toString();
  }

  /** The statements that undo those of the earlier settings that these do not have. */
  public List<String> undoing(Settings earlier) {
    return earlier.values.keySet().stream()
        .filter(name -> !values.containsKey(name))
        .map(name -> "SET LOCAL " + name + " TO DEFAULT")
        .toList();
  }

  public Settings limitedTo(Duration limit) {
    return new Settings(values, limit).with("statement_timeout", millis(limit));
  }

  private static String millis(Duration duration) {
    return Long.toString(duration.toMillis());
  }
}
