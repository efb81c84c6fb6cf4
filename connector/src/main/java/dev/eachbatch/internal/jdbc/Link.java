package dev.eachbatch.internal.jdbc;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.options.Endpoint;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyOut;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.TransactionState;

/**
 * One connection at a time, opened on demand and replaced when it breaks. One thread uses it; a
 * timer abandons it when the work is cancelled, since a thread in a socket read cannot be stopped.
 */
public final class Link implements Clock {
  private static final Duration WATCH = Duration.ofMillis(100);

  /** How long after its timeout a silent server counts as lost. */
  private static final Duration GRACE = Duration.ofSeconds(30);

  private final Endpoint endpoint;
  private final Optional<String> sessionInit;
  private final String applicationName;
  private final BooleanSupplier cancelled;
  private final AtomicReference<@Nullable Connection> connection = new AtomicReference<>();
  private Future<?> watch = CompletableFuture.completedFuture(null);
  private Duration timeout = Duration.ZERO;
  private long statementStart;
  private volatile boolean stopped;

  /** The transaction that a session has left open on it, which is lost with the connection. */
  volatile Session.@Nullable Left left;

  Link(Endpoint endpoint, Optional<String> sessionInit, String name, BooleanSupplier cancelled) {
    this.endpoint = endpoint;
    this.sessionInit = sessionInit;
    this.applicationName = name.replaceAll("[^ -~]", "?");
    this.cancelled = () -> stopped || cancelled.getAsBoolean();
  }

  /** The statement timeout of the transaction that is about to begin. */
  void expect(Duration statementTimeout) {
    timeout = statementTimeout;
  }

  /** Runs statements in one round trip. After a failure, no transaction is open. */
  public List<QueryResult> run(List<String> statements) {
    return call(open -> execute(open, String.join(";\n", statements)));
  }

  /** Something done on the connection. */
  public interface Call<T> {
    T on(Connection connection) throws SQLException;
  }

  <T> T call(Call<T> work) {
    Connection open = connection();
    try {
      if (!endpoint.properties().containsKey("socketTimeout")) {
        open.setNetworkTimeout(
            Runnable::run, timeout.isZero() ? 0 : (int) timeout.plus(GRACE).toMillis());
      }
      statementStart = System.nanoTime();
      return work.on(open);
    } catch (SQLException e) {
      throw failed(e);
    }
  }

  /**
   * Like {@link #call}, for work that sends much. A server that is itself stuck sending, a
   * function's messages say, neither reads nor times out, and a socket's timeout does not cover
   * writing. Over TLS, Java cannot close a socket that is stuck so.
   */
  <T> T sending(Call<T> work) {
    if (timeout.isZero()) {
      return call(work);
    }
    Connection open = connection();
    // The session keeps the dead connection: on a new one, a COMMIT would seem to succeed.
    Future<?> limit = Timer.after(timeout.plusSeconds(1), () -> Connections.abandon(open));
    try {
      return call(work);

    } finally {
      limit.cancel(false);
    }
  }

  public CopyOut copy(String sql) {
    try {
      Connection open = connection();
      statementStart = System.nanoTime();
      return open.unwrap(PGConnection.class).getCopyAPI().copyOut(sql);
    } catch (SQLException e) {
      throw failed(e);
    }
  }

  /** How long the last statement has taken. */
  public Duration elapsed() {
    return since(statementStart);
  }

  /** Sorts an error, and drops the connection: a new one is surer than one in an unknown state. */
  public PostgresException failed(SQLException error) {
    boolean timeWasUp = timeIsUp();
    if (PostgresException.server(error).isPresent()) {
      close();
    } else {
      abandon();
    }
    checkCancelled();
    return PostgresException.of(error, timeWasUp);
  }

  @Override
  public long nanos() {
    return System.nanoTime();
  }

  @Override
  public void pause(Duration duration) {
    long end = System.nanoTime() + duration.toNanos();
    for (long left = duration.toNanos(); left > 0; left = end - System.nanoTime()) {
      checkCancelled();
      LockSupport.parkNanos(Math.min(left, WATCH.toNanos()));
    }
  }

  /** Ends its work for good. Any thread may call this. */
  public void cancel() {
    stopped = true;
  }

  /** Stops a running statement. Never by cancelCopy(), which leaves later answers out of step. */
  public void abandon() {
    release().ifPresent(Connections::abandon);
  }

  void close() {
    release().ifPresent(Connections::close);
  }

  private synchronized Optional<Connection> release() {
    left = null;
    watch.cancel(false);
    return Optional.ofNullable(connection.getAndSet(null));
  }

  private synchronized void hold(Connection open) {
    connection.set(open);
    watch =
        Timer.every(
            WATCH,
            () -> {
              if (cancelled.getAsBoolean()) {
                abandon();
              }
            });
  }

  Connection connection() {
    checkCancelled();
    Connection open = connection.get();
    if (open != null) {
      return open;
    }
    try {
      open = Connections.open(endpoint, applicationName);
    } catch (SQLException e) {
      throw PostgresException.ofLogin(e).during("Cannot connect to " + endpoint);
    }
    hold(open);
    requireRole(open);
    try {
      initialize(open);
    } catch (SQLException e) {
      throw failed(e).during("sessionInitStatement failed");
    }
    return open;
  }

  private void requireRole(Connection open) {
    String required = endpoint.requiredRole();
    String sql = "SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END";
    try {
      String found = required.isEmpty() ? "" : execute(open, sql).get(0).rows().get(0).text(0);
      if (!found.equals(required)) {
        throw new SQLException(
            "target_session_attrs=%s found a %s. If this role is read-only by default, pgjdbc cannot tell them apart: list only the right hosts in the URL"
                .formatted(required, found),
            "08001");
      }
    } catch (SQLException e) {
      throw failed(e).during("Cannot connect to " + endpoint);
    }
  }

  private void initialize(Connection open) throws SQLException {
    if (sessionInit.isPresent()) {
      statementStart = System.nanoTime();
      execute(open, sessionInit.get());
      if (open.unwrap(BaseConnection.class).getTransactionState() != TransactionState.IDLE) {
        throw new SQLException(
            "it leaves a transaction open, and each batch has its own. To share a snapshot, use snapshotId");
      }
    }
  }

  private boolean timeIsUp() {
    return !timeout.isZero() && elapsed().compareTo(timeout) >= 0;
  }

  private void checkCancelled() {
    if (cancelled.getAsBoolean()) {
      throw PostgresException.permanent(Kind.UNAVAILABLE, "the job was cancelled", null);
    }
  }

  /** Not a PreparedStatement, to which jsonb's {@code ?} operator is a parameter. */
  private static List<QueryResult> execute(Connection open, String sql) throws SQLException {
    try (Statement statement = open.createStatement()) {
      statement.setEscapeProcessing(false);
      List<QueryResult> answers = new ArrayList<>();
      boolean rows = statement.execute(sql);
      while (rows || statement.getUpdateCount() != -1) {
        if (rows) {
          answers.add(QueryResult.of(statement.getResultSet()));
        }
        rows = statement.getMoreResults();
      }
      return answers;
    }
  }
}
