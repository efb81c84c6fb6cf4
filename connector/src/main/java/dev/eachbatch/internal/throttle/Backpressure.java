package dev.eachbatch.internal.throttle;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.time.Duration;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Reads the signals for which a task waits before a batch. Each reason names its option. */
final class Backpressure implements Signals {
  /** Thrown when the role or the server does not allow a signal to be read. */
  static final class Unreadable extends EachBatchException {
    private static final long serialVersionUID = 1L;

    Unreadable(Kind kind, String message, @Nullable String state, @Nullable Throwable cause) {
      super(kind, message, state, cause);
    }
  }

  private static final String MUCH_WAL = "the job writes all the WAL that it may (maxWalRate)";

  private static final String RESTING =
      "it rests after each batch, since it cannot count its WAL (gentle)";

  private final Session session;
  private final Health health;
  private final Options options;
  private final Supplier<String> table;
  private final LagTimer timer;
  private final Set<Option<?>> lost = new HashSet<>();
  private @Nullable WalPace wal;
  private @Nullable Boolean countedByBackend;
  private boolean paced;
  private boolean writes;
  private boolean rested;

  /** When the last batch began, until the task has rested after it. */
  private @Nullable Long workingSince;

  /**
   * The settings for throttleQuery, which runs in the database's time zone as all the user's SQL
   * does.
   */
  private @Nullable Settings zoned;

  /** The supplier names the table that the task is working on, for yieldToAutovacuum. */
  Backpressure(Session session, Health health, Supplier<String> table) {
    this.session = session;
    this.health = health;
    this.options = health.options();
    this.table = table;
    this.timer = new LagTimer(session.link());
  }

  @Override
  public Optional<String> reason() {
    countWal();
    restInsteadOfCounting();
    for (Option<?> signal : Health.SIGNALS) {
      try {
        Optional<String> reason =
            options.has(signal) && !lost.contains(signal) ? look(signal) : Optional.empty();
        if (reason.isPresent()) {
          return reason;
        }
      } catch (Unreadable e) {
        if (!health.lenient().contains(signal.name())) {
          throw e;
        }
        lost.add(signal);
        LoggerFactory.getLogger(Backpressure.class)
            .warn("gentle goes on without a signal. {}", e.getMessage());
      }
    }
    if (wal != null) {
      wal.working();
    }
    workingSince = session.link().nanos();
    return Optional.empty();
  }

  /** A task that cannot count its WAL works for at most half of the time. */
  private void restInsteadOfCounting() {
    if (writes
        && workingSince != null
        && (health.restsInstead() || lost.contains(Option.MAX_WAL_RATE))) {
      session
          .link()
          .pause(
              Collections.min(
                  List.of(
                      session.link().since(workingSince),
                      options.get(Option.BATCH_TIME).multipliedBy(2))));
      rested = true;
    }
    workingSince = null;
  }

  @Override
  public void writesAmong(long tasks) {
    writes = true;
    if (options.has(Option.MAX_WAL_RATE)) {
      wal =
          new WalPace(
              session.link(),
              this::walReading,
              health.job(),
              options.get(Option.MAX_WAL_RATE),
              Math.max(1, tasks));
    }
  }

  @Override
  public void countWal() {
    try {
      if (wal != null && !lost.contains(Option.MAX_WAL_RATE)) {
        wal.count();
      }
    } catch (EachBatchException e) {
      // The batch is committed, and must not seem to have failed. The next look at the signal
      // reports this.
      LoggerFactory.getLogger(Backpressure.class).debug("The WAL of a batch was not counted.", e);
    }
  }

  @Override
  public Duration takeWalTime() {
    return wal == null ? Duration.ZERO : wal.takeBatchTime();
  }

  @Override
  public Optional<String> takePace() {
    Optional<String> pace =
        rested ? Optional.of(RESTING) : Optional.of(MUCH_WAL).filter(unused -> paced);
    paced = false;
    rested = false;
    return pace;
  }

  private Optional<String> look(Option<?> signal) {
    if (signal.equals(Option.THROTTLE_QUERY)) {
      return options
          .find(Option.THROTTLE_QUERY)
          .filter(this::holds)
          .map(sql -> "throttleQuery returns true");
    } else if (signal.equals(Option.MAX_WAL_RATE)) {
      return wal == null ? Optional.empty() : awaitWal(wal);
    }
    Optional<String> reason;
    if (signal.equals(Option.MAX_REPLICATION_LAG)) {
      reason = lag(row(signal, HealthSql.REPLICATION));
    } else if (signal.equals(Option.MAX_ARCHIVE_BACKLOG)) {
      reason =
          above(
              Option.MAX_ARCHIVE_BACKLOG,
              HealthSql.ARCHIVE,
              " WAL segments have yet to be archived");
    } else if (signal.equals(Option.MAX_ACTIVE_BACKENDS)) {
      reason =
          above(Option.MAX_ACTIVE_BACKENDS, HealthSql.BACKENDS, " clients are running a statement");
    } else {
      boolean vacuumed =
          options.get(Option.YIELD_TO_AUTOVACUUM)
              && row(signal, HealthSql.vacuums(table.get())).number("count") > 0;
      reason = Optional.of(table.get() + " is being vacuumed").filter(unused -> vacuumed);
    }
    return reason.map(text -> text + " (" + signal.name() + ")");
  }

  /** A replica that has disconnected is a reason to wait too, since its lag cannot be seen. */
  private Optional<String> lag(TextRow row) {
    long millis =
        timer.millis(row.number("flushed"), row.number("replayed"), row.number("lag_millis"));
    if (row.number("replicas") < health.replicas()) {
      return Optional.of(
          "only %d of %d replicas are connected"
              .formatted(row.number("replicas"), health.replicas()));
    }
    return millis > options.get(Option.MAX_REPLICATION_LAG).toMillis()
        ? Optional.of(String.format(Locale.ROOT, "a replica is %.1f s behind", millis / 1000.0))
        : Optional.empty();
  }

  /**
   * Sleeps through a short wait for maxWalRate, so that batches come evenly, and reports a longer
   * one as a reason.
   */
  private Optional<String> awaitWal(WalPace pace) {
    Duration debt = pace.debt();
    paced |= !debt.isZero();
    if (debt.compareTo(Throttles.POLL) > 0) {
      return Optional.of(MUCH_WAL);
    }
    if (!debt.isZero()) {
      session.link().pause(debt);
      // This reading keeps what the server wrote during the rest from counting as the next batch's.
      pace.debt();
    }
    return Optional.empty();
  }

  private OwnWal.Reading walReading() {
    if (countedByBackend == null) {
      countedByBackend =
          row(Option.MAX_WAL_RATE, HealthSql.COUNTS_BACKEND_WAL).flag("counts")
              && !session.link().pooled();
    }
    Optional<OwnWal.Backend> backend = Optional.empty();
    TextRow row =
        row(Option.MAX_WAL_RATE, countedByBackend ? HealthSql.WAL_AND_FLUSH : HealthSql.WAL);
    if (countedByBackend) {
      TextRow own = row(Option.MAX_WAL_RATE, HealthSql.BACKEND_WAL);
      backend =
          own.find("bytes")
              .map(bytes -> new OwnWal.Backend(own.number("pid"), Long.parseLong(bytes)));
    }
    return new OwnWal.Reading(session.link().nanos(), row.number("lsn"), backend);
  }

  /** Fails if the signal cannot be read. */
  void probe(Option<?> signal) {
    if (signal.equals(Option.MAX_WAL_RATE)) {
      row(signal, HealthSql.WAL);
    } else {
      look(signal);
    }
  }

  private Optional<String> above(Option<Long> most, String sql, String what) {
    return Optional.of(row(most, sql).number("count"))
        .filter(count -> count > options.get(most))
        .map(count -> count + what);
  }

  private boolean holds(String sql) {
    if (zoned == null) {
      zoned = session.basic().with("TimeZone", Server.of(session).zone());
    }
    List<TextRow> rows =
        read("throttleQuery", zoned, "SELECT * FROM (" + sql + ") throttle LIMIT 2");
    String answer =
        rows.size() > 1 ? "several rows" : rows.isEmpty() ? "no row" : "" + rows.get(0).values();
    Errors.refuse(
        !answer.matches("\\[[tf]]"),
        "throttleQuery returned %s. It must return one boolean: true to wait, or false to go on.",
        answer);
    return answer.equals("[t]");
  }

  private TextRow row(Option<?> signal, String sql) {
    TextRow row = read(signal.name(), session.basic(), sql).get(0);
    if (!row.flag("visible")) {
      throw new Unreadable(
          Kind.PERMISSION,
          signal.name()
              + " cannot be read: ask for GRANT pg_read_all_stats, or pg_monitor, which includes it.",
          null,
          null);
    }
    return row;
  }

  private List<TextRow> read(String option, Settings settings, String sql) {
    try {
      return session.rows(settings, sql);
    } catch (PostgresException failure) {
      PostgresException told = failure.during(option + " cannot be read");
      if (!failure.lasting() || failure.kind() == Kind.UNAVAILABLE) {
        throw Errors.reworded(failure, "" + told.getMessage());
      }
      String grants =
          option.equals(Option.THROTTLE_QUERY.name())
              ? PostgresException.GRANTS
              : " (ask for GRANT pg_monitor)";
      throw new Unreadable(
          failure.kind(),
          ("" + told.getMessage()).replace(PostgresException.GRANTS, grants),
          failure.sqlState().orElse(null),
          failure.getCause());
    }
  }
}
