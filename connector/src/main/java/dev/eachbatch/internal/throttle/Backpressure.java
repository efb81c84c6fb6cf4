package dev.eachbatch.internal.throttle;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.sql.CatalogSql;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import org.slf4j.LoggerFactory;

/** The reasons for which a task waits before it writes. One that cannot be read is an error. */
public final class Backpressure {
  public static final Duration POLL = Duration.ofMillis(250);

  /** Where the primary's WAL ended at some moment. */
  private record Mark(long nanos, long lsn) {}

  private final Session session;
  private final Options options;
  private final int replicas;
  private final Deque<Mark> unreplayed = new ArrayDeque<>();

  /**
   * Fewer than {@code replicas} is a reason too: one that has dropped out is falling behind unseen.
   */
  public Backpressure(Session session, int replicas) {
    this.session = session;
    this.options = session.options();

    this.replicas = replicas;
  }

  /**
   * On the driver: fails if a throttle cannot be read, and returns how many replicas are watched.
   */
  public static int check(Session session) {
    Backpressure backpressure = new Backpressure(session, 0);
    backpressure.query();
    if (!backpressure.options.has(Option.MAX_REPLICATION_LAG)) {
      return 0;
    }
    int replicas = (int) backpressure.replication().number("replicas");
    if (replicas == 0) {
      LoggerFactory.getLogger(Backpressure.class)
          .warn(
              "maxReplicationLag is set, but pg_stat_replication on {} shows no replica.",
              backpressure.options.endpoint());
    }
    return replicas;
  }

  /** Why to wait, if there is a reason now. */
  public Optional<String> reason() {
    return options.find(Option.MAX_REPLICATION_LAG).flatMap(this::lag).or(this::query);
  }

  /**
   * The server's own figure is only as fresh as the replica's last reply, so the lag is also timed
   * here.
   */
  private Optional<String> lag(Duration most) {
    TextRow row = replication();
    long now = System.nanoTime();
    if (unreplayed.isEmpty() || unreplayed.getLast().lsn() < row.number("flushed")) {
      unreplayed.add(new Mark(now, row.number("flushed")));
    }
    while (!unreplayed.isEmpty() && unreplayed.element().lsn() <= row.number("replayed")) {
      unreplayed.remove();
    }
    if (row.number("replicas") < replicas) {
      return Optional.of(
          "only %d of %d replicas are connected".formatted(row.number("replicas"), replicas));
    }
    long millis =
        unreplayed.isEmpty()
            ? 0
            : Math.max(row.number("lag_millis"), (now - unreplayed.element().nanos()) / 1_000_000);
    return millis > most.toMillis()
        ? Optional.of(
            String.format(
                Locale.ROOT, "a replica is %.1f s behind (maxReplicationLag)", millis / 1000.0))
        : Optional.empty();
  }

  private TextRow replication() {
    TextRow row = read("maxReplicationLag", CatalogSql.REPLICATION).get(0);
    if (!row.flag("visible")) {
      throw new EachBatchException(
          Kind.PERMISSION,
          "maxReplicationLag cannot be read: this role may not see pg_stat_replication. Ask for GRANT pg_read_all_stats, or use a throttleQuery.",
          null,
          null);
    }
    return row;
  }

  private Optional<String> query() {
    return options
        .find(Option.THROTTLE_QUERY)
        .filter(
            sql -> {
              List<TextRow> rows =
                  read("throttleQuery", "SELECT * FROM (" + sql + ") throttle LIMIT 2");
              String answer =
                  rows.size() == 1
                      ? String.valueOf(rows.get(0).values())
                      : rows.isEmpty() ? "no row" : "several rows";
              if (!answer.equals("[t]") && !answer.equals("[f]")) {
                throw Errors.configuration(
                    "throttleQuery returned %s. It must return one boolean: true to wait, or false to go on.",
                    answer);
              }
              return answer.equals("[t]");
            })
        .map(sql -> "throttleQuery returns true");
  }

  private List<TextRow> read(String option, String sql) {
    try {
      return session.rows(sql);
    } catch (PostgresException failure) {
      throw Errors.reworded(failure, "" + failure.during(option + " cannot be read").getMessage());
    }
  }
}
