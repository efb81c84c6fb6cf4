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

  /** Returns settings for catalog queries and the like: timeouts, and no planner hints. */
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
   * Returns settings for the transaction that publishes a write: a lock timeout, but no statement
   * timeout.
   */
  public static Settings publishing(Options options) {
    return basic(options).limitedTo(Duration.ZERO);
  }

  /**
   * Returns settings for a read in one statement. It cannot be halved, so only a timeout that the
   * user set applies.
   */
  public static Settings single(Options options) {
    return options.givenTimeout().map(unlimited(options)::limitedTo).orElse(unlimited(options));
  }

  /** Returns the {@link #single} settings, with the time zone of these. */
  public Settings asSingle(Options options) {
    return single(options).with("TimeZone", requireNonNull(values.get("TimeZone")));
  }

  /**
   * Returns settings for reading a range. Without statistics, the planner might scan the whole
   * table for each.
   */
  public static Settings batch(Options options) {
    return basic(options)
        .inIndexOrder()
        .off("enable_seqscan")
        .with("max_parallel_workers_per_gather", "0");
  }

  /**
   * Returns settings for the walk, which needs ordered index scans, and boundaries whose text reads
   * back exactly.
   */
  public static Settings walk(Options options) {
    return batch(options)
        .off("enable_bitmapscan")
        .with("DateStyle", "ISO")
        .with("IntervalStyle", "postgres");
  }

  private static Settings unlimited(Options options) {
    return new Settings(options.endpoint().timers(), Duration.ZERO)
        .with("lock_timeout", millis(options.get(Option.LOCK_TIMEOUT)))
        // Without array_nulls, NULL in an array literal would be a string.
        .with("array_nulls", "on")
        .with("extra_float_digits", "3");
  }

  /**
   * Forbids sorts: misled by statistics, the planner might sort the rows of another index, and not
   * use the key's.
   */
  private Settings inIndexOrder() {
    return off("enable_sort").off("enable_incremental_sort");
  }

  /**
   * Allows sorts again, for user SQL that needs one. The penalty of a disabled sort would hide
   * every other cost.
   */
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

  /**
   * Returns how long the server may be silent before the connection counts as lost; zero if there
   * is no timeout.
   */
  public Duration patience() {
    Duration grace =
        Collections.max(List.of(LEAST_GRACE, Collections.min(List.of(timeout, MOST_GRACE))));
    return timeout.isZero() ? timeout : timeout.plus(grace);
  }

  /** Returns how long a connection's first statement may take, which is never unlimited. */
  public Duration patienceToConnect() {
    return timeout.isZero() ? MOST_GRACE.multipliedBy(2) : patience();
  }

  /**
   * Returns the statement that applies the settings, and reports which backend runs the
   * transaction.
   */
  public String statement() {
    StringJoiner outputs = new StringJoiner(", ", "SELECT ", "").add(BackendSql.IDENTITY);
    values.forEach(
        (name, value) -> {
          String set = "set_config(%s, %s, true)".formatted(Quote.text(name), Quote.text(value));
          // Only Linux has tcp_user_timeout. Other systems would log a complaint each time.
          outputs.add(
              name.equals(SEND_TIMEOUT)
                  ? "CASE WHEN version() ~ 'linux' THEN " + set + " END"
                  : set);
        });
    return outputs.toString();
  }

  /** Returns statements that reset each earlier setting that these do not have. */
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
