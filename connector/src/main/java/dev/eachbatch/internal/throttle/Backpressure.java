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
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import org.slf4j.LoggerFactory;

/** The reasons for which a task waits before it writes. One that cannot be read is an error. */
public final class Backpressure {

  private final Session session;
  private final Options options;
  private final int replicas;
  private final LagTimer timer;

  /** Fewer than {@code replicas} is a reason too: one that has dropped out lags unseen. */
  Backpressure(Session session, int replicas) {
    this.session = session;
    this.options = session.options();

    this.replicas = replicas;
    this.timer = new LagTimer(session.link());
  }

  /** On the driver: fails if a throttle cannot be read. Returns how many replicas it watches. */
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
  Optional<String> reason() {
    return options.find(Option.MAX_REPLICATION_LAG).flatMap(this::lag).or(this::query);
  }

  private Optional<String> lag(Duration most) {
    TextRow row = replication();
    long millis =
        timer.millis(row.number("flushed"), row.number("replayed"), row.number("lag_millis"));
    if (row.number("replicas") < replicas) {
      return Optional.of(
          "only %d of %d replicas are connected".formatted(row.number("replicas"), replicas));
    }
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
        .filter(this::holds)
        .map(sql -> "throttleQuery returns true");
  }

  private boolean holds(String sql) {
    List<TextRow> rows = read("throttleQuery", "SELECT * FROM (" + sql + ") throttle LIMIT 2");
    String answer =
        rows.size() > 1 ? "several rows" : rows.isEmpty() ? "no row" : "" + rows.get(0).values();
    Errors.refuse(
        !answer.matches("\\[[tf]]"),
        "throttleQuery returned %s. It must return one boolean: true to wait, or false to go on.",
        answer);
    return answer.equals("[t]");
  }

  private List<TextRow> read(String option, String sql) {
    try {
      return session.rows(sql);
    } catch (PostgresException failure) {
      throw Errors.reworded(failure, "" + failure.during(option + " cannot be read").getMessage());
    }
  }
}
