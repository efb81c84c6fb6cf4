package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Clock;
import dev.eachbatch.internal.options.Endpoint;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A connection that opens on demand and is replaced when it breaks. One thread uses it. That thread
 * cannot be interrupted inside a socket's read or write, so a timer closes the connection when the
 * work is cancelled or the server has gone silent.
 */
public final class ReconnectingConnection implements Clock {
  private static final Duration WATCH = Duration.ofMillis(100);

  /** How long a connection that was idle in the pool may take to show that it is alive. */
  private static final Duration REVIVAL = Duration.ofSeconds(3);

  /** With no timeout, the server is asked this often whether a silent statement still runs. */
  private static final Duration SILENCE = Duration.ofSeconds(10);

  private final Endpoint endpoint;
  private final List<String> init;
  private final Optional<String> sessionInit;
  private final String applicationName;
  private final BooleanSupplier cancelled;
  private final OrphanedBackends orphans;

  /** Counts up at the start and the end of each wait for the server, so it is odd during a wait. */
  private final AtomicLong turn = new AtomicLong();

  private @Nullable PooledConnection current;
  private boolean inUse;
  private volatile boolean reusable;
  private Future<?> watch = CompletableFuture.completedFuture(null);
  private volatile Settings settings;
  private long statementStart;
  private volatile boolean stopped;
  private volatile boolean lost;

  /** The transaction that a session has left open, which is lost with the connection. */
  volatile Session.@Nullable Left left;

  ReconnectingConnection(Options options, String name, BooleanSupplier cancelled) {
    this.endpoint = options.endpoint();
    this.init = options.find(Option.SESSION_INIT_STATEMENT).orElse(List.of());
    this.sessionInit = new TransactionSql(options).sessionInit();
    this.applicationName = name.replaceAll("[^ -~]", "?");
    this.cancelled = () -> stopped || cancelled.getAsBoolean();
    this.orphans = new OrphanedBackends(endpoint);
    this.settings = Settings.basic(options);
  }

  /** Tells the watchdog the timeout of the statements that follow. */
  public void expect(Settings next) {
    settings = next;
  }

  /** Runs statements in one round trip. After a failure, no transaction is open. */
  public List<QueryResult> run(List<String> statements) {
    return call(open -> open.execute(String.join(";\n", statements)));
  }

  /** Work on a connection or a statement, which may throw a SQLException. */
  public interface Call<C, T> {
    T on(C connection) throws SQLException;
  }

  <T> T call(Call<PooledConnection, T> work) {
    return using(open -> waiting(open, work));
  }

  /**
   * Runs a user's code on the connection. The code may take any time and leave any state, so the
   * connection is not reused.
   */
  <T> T lend(Call<Connection, T> work) {
    return using(
        open -> {
          reusable = false;
          return work.on(open.connection);
        });
  }

  /** Starts a query in the open transaction. */
  public RowStream stream(String sql) {
    return call(open -> open.stream(sql));
  }

  /** Hands on the stream's next rows, or returns false at its end. */
  public boolean read(RowStream rows, RowStream.Receiver receiver) throws SQLException {
    turn.lazySet(turn.getPlain() + 1);
    try {
      return rows.read(receiver);
    } catch (RuntimeException | OutOfMemoryError e) {
      abandon();
      throw e;
    } finally {
      turn.lazySet(turn.getPlain() + 1);
    }
  }

  /** Connects if need be. Returns whether a pooler stands between us and the server. */
  public boolean pooled() {
    return using(PooledConnection::pooled);
  }

  /** How long the last statement has taken. */
  public Duration elapsed() {
    return since(statementStart);
  }

  /** Classifies an error, and drops the connection, whose state is now unknown. */
  public PostgresException failed(SQLException error) {
    Duration timeout = settings.timeout();
    boolean timeWasUp = !timeout.isZero() && elapsed().compareTo(timeout) >= 0;
    // After a pooler's own error, which names no routine, the statement may still be running.
    if (!PostgresException.routine(error).isEmpty()) {
      release().ifPresent(open -> open.close(false));
    } else {
      abandon();
    }
    checkCancelled();
    // The watchdog's own cancel may be answered after all, and must not look like an operator's.
    return lost && !timeWasUp
        ? PostgresException.passing("the connection went silent")
        : PostgresException.of(error, timeWasUp);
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

  /** Stops the current statement and refuses later ones. Any thread may call this. */
  public void cancel() {
    stopped = true;
  }

  /** Stops a running statement by closing the connection. */
  public void abandon() {
    release().ifPresent(this::abandon);
  }

  /** Terminates the backend of each connection that was lost, and waits for that. */
  public void endStrays() {
    orphans.end();
  }

  /** Gives the connection back, or abandons it if it is in use. Any thread may call this. */
  void close() {
    boolean working;
    boolean clean;
    Optional<PooledConnection> last;
    synchronized (this) {
      working = inUse;
      clean = reusable;
      last = release();
    }
    last.ifPresent(working ? this::abandon : open -> open.close(clean));
  }

  void disconnect() {
    reusable = false;
    close();
  }

  /** Closes the connections that this JVM keeps for reuse. */
  public void emptyPool() {
    ConnectionPool.clear();
  }

  private void abandon(PooledConnection open) {
    open.backend().ifPresent(orphans::add);
    open.abandon();
  }

  private <T> T using(Call<PooledConnection, T> work) {
    checkCancelled();
    PooledConnection open;
    synchronized (this) {
      inUse = true;
      open = current;
    }
    try {
      open = open == null ? connect() : open;
      if (open.streaming()) {
        throw new IllegalStateException("The last query's rows have not all been read.");
      }
      limit(open, settings.patience());
      statementStart = System.nanoTime();
      return work.on(open);
    } catch (SQLException e) {
      throw failed(e);
    } finally {
      synchronized (this) {
        inUse = false;
      }
    }
  }

  private <T> T waiting(PooledConnection open, Call<PooledConnection, T> work) throws SQLException {
    turn.incrementAndGet();
    try {
      return work.on(open);
    } finally {
      turn.incrementAndGet();
    }
  }

  private void limit(PooledConnection open, Duration silence) throws SQLException {
    open.limit(socketTimeout().orElse(silence));
  }

  private Optional<Duration> socketTimeout() {
    return Optional.ofNullable(endpoint.properties().get("socketTimeout"))
        .map(seconds -> Duration.ofSeconds(Math.max(0, Long.parseLong(seconds))));
  }

  private PooledConnection connect() {
    orphans.end();
    PooledConnection open = greeted();
    String required = endpoint.requiredRole();
    if (!required.isEmpty() && !required.equals(open.role())) {
      String reason =
          "target_session_attrs=%s found a %s. If this role is read-only by default, pgjdbc cannot tell them apart: list only the right hosts in the URL";
      release().ifPresent(wrong -> wrong.close(false));
      throw PostgresException.of(
              new SQLException(reason.formatted(required, open.role()), "08001"), false)
          .during("Cannot connect to " + endpoint);
    }
    try {
      statementStart = System.nanoTime();
      if (sessionInit.isPresent()) {
        limit(open, settings.patience());
        waiting(open, fresh -> fresh.execute(sessionInit.get()));
      }
      if (!open.idle()) {
        throw new SQLException(
            "it leaves a transaction open, and each batch has its own. To share a snapshot, use snapshotId");
      }
    } catch (SQLException e) {
      throw failed(e).during("sessionInitStatement failed");
    }
    return open;
  }

  /**
   * Borrows a connection and greets the server. A pooled connection that has died meanwhile is
   * skipped.
   */
  private PooledConnection greeted() {
    while (true) {
      boolean reused = false;
      try {
        PooledConnection open = PooledConnection.borrow(endpoint, init, applicationName);
        hold(open);
        reused = open.reused();
        Duration most = reused ? REVIVAL : settings.patienceToConnect();
        open.limit(
            socketTimeout().filter(own -> !own.isZero() && own.compareTo(most) < 0).orElse(most));
        open.greet();
        return open;
      } catch (SQLException e) {
        release().ifPresent(dead -> dead.close(false));
        checkCancelled();
        if (!reused) {
          throw PostgresException.ofLogin(e).during("Cannot connect to " + endpoint);
        }
      }
    }
  }

  private synchronized void hold(PooledConnection open) {
    current = open;
    reusable = sessionInit.isEmpty();
    lost = false;
    watch = Timer.every(WATCH, new Watchdog(open));
  }

  private synchronized Optional<PooledConnection> release() {
    Optional<PooledConnection> last = Optional.ofNullable(current);
    current = null;
    left = null;
    watch.cancel(false);
    return last;
  }

  private void checkCancelled() {
    if (cancelled.getAsBoolean()) {
      throw PostgresException.permanent(Kind.UNAVAILABLE, "the job was cancelled", null);
    }
  }

  /**
   * Closes a connection that is cancelled or silent. A socket's own timeout covers neither writes
   * nor a statement with no timeout.
   */
  private final class Watchdog implements Runnable {
    private final PooledConnection watched;
    private long seen = -1;
    private long seenAt;

    Watchdog(PooledConnection watched) {
      this.watched = watched;
    }

    @Override
    public void run() {
      Duration patience = settings.patience();
      boolean silent = patience.isZero() ? silentFor(SILENCE) && stalled() : silentFor(patience);
      if ((silent || cancelled.getAsBoolean()) && spoil()) {
        lost = silent && patience.isZero();
        watched.backend().ifPresent(orphans::add);
        Connections.abandon(watched.connection);
        if (cancelled.getAsBoolean()) {
          close();
        }
      }
    }

    /** Asks the server about the backend, and checks that no answer came in the meantime. */
    private boolean stalled() {
      long before = turn.get();
      return watched.backend().filter(orphans::stalled).isPresent() && turn.get() == before;
    }

    /** Returns true each time that one wait for the server has lasted another {@code duration}. */
    private synchronized boolean silentFor(Duration duration) {
      long now = turn.get();
      boolean silent = now == seen && now % 2 == 1 && since(seenAt).compareTo(duration) >= 0;
      if (silent || now != seen) {
        seen = now;
        seenAt = System.nanoTime();
      }
      return silent;
    }

    /**
     * Marks the connection as not reusable, if it is still the current one. It stays current though
     * dead: on a new connection, the rest of a transaction would seem to succeed.
     */
    private boolean spoil() {
      synchronized (ReconnectingConnection.this) {
        if (watched.equals(current)) {
          reusable = false;
        }
        return watched.equals(current) && watch.cancel(false);
      }
    }
  }
}
