package dev.eachbatch.internal.jdbc;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.Settings;
import dev.eachbatch.internal.sql.StreamSql;
import dev.eachbatch.internal.sql.TransactionSql;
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
import org.postgresql.util.PSQLException;

/**
 * One connection at a time, opened on demand and replaced when it breaks. One thread uses it; a
 * timer abandons it when the work is cancelled, since a thread in a socket read cannot be stopped.
 */
public final class Session implements AutoCloseable {
  private static final Duration WATCH = Duration.ofMillis(100);

  /** How long after its timeout a silent server counts as lost. */
  private static final Duration GRACE = Duration.ofSeconds(30);

  /** A transaction that was begun ahead of its use. */
  private record Begun(
      Optional<String> snapshotId,
      Settings settings,
      List<String> statements,
      List<QueryResult> answers) {}

  private Options options;
  private final String applicationName;
  private final BooleanSupplier cancelled;
  private final TransactionSql transactions;
  private final AtomicReference<@Nullable Connection> connection = new AtomicReference<>();
  private Future<?> watch = CompletableFuture.completedFuture(null);
  private Optional<String> snapshotId = Optional.empty();
  private Duration timeout = Duration.ZERO;
  private long statementStart;
  private volatile @Nullable Begun begun;
  private volatile boolean unended;
  private volatile boolean stopped;
  private boolean primaryOnly;

  /** The purpose follows "eachbatch" in application_name. */
  public Session(Options options, String purpose, BooleanSupplier cancelled) {
    this.options = options;
    this.applicationName = ("eachbatch " + purpose).replaceAll("[^ -~]", "?");
    this.cancelled = () -> stopped || cancelled.getAsBoolean();
    this.transactions = new TransactionSql(options);
  }

  /** A session that ends when the calling thread is interrupted. */
  public Session(Options options, String purpose) {
    this(options, purpose, Thread.currentThread()::isInterrupted);
  }

  /** Connects now, and gives up quickly. */
  public Session firstContact() {
    Retries.run(Retries.BRIEF, this::connection);
    return this;
  }

  /** From now on it is about another table: these options differ in nothing else. */
  public void about(Options others) {
    options = others;
  }

  /** From now on, every transaction sees this snapshot. */
  public void under(Optional<String> id) {
    snapshotId = id;
  }

  /**
   * From now on, a transaction that finds itself on a standby is tried again on a new connection.
   */
  public void onlyOnPrimary() {
    primaryOnly = true;
  }

  public Options options() {
    return options;
  }

  /** The rows of a statement, from a transaction of its own, in one round trip, with retries. */
  public List<TextRow> rows(Settings settings, String sql) {
    return answer(settings, sql).rows();
  }

  /** Likewise, as of another snapshot, or of the present. */
  public List<TextRow> rowsUnder(Optional<String> id, Settings settings, String sql) {
    Optional<String> own = snapshotId;
    snapshotId = id;
    try {
      return rows(settings, sql);
    } finally {
      snapshotId = own;
    }
  }

  public QueryResult answer(Settings settings, String sql) {
    return Retries.run(Retries.PATIENT, () -> last(answers(settings, List.of(sql))));
  }

  /**
   * Likewise for several statements, with no retry. The answers of any that come before them are in
   * front.
   */
  public List<QueryResult> answers(Settings settings, List<String> statements) {
    return begin(settings, Conditions.concat(statements, List.of(transactions.end())));
  }

  /** Begins a transaction, and runs these statements in it in the same round trip. */
  public List<QueryResult> begin(Settings settings, List<String> statements) {
    Begun early = begun;
    boolean open = unended;
    begun = null;
    unended = false;
    if (early != null
        && early.snapshotId().equals(snapshotId)
        && early.settings().equals(settings)
        && early.statements().equals(statements)) {
      return early.answers();
    }
    return begin(
        early != null || open ? List.of(transactions.end()) : List.of(), settings, statements);
  }

  /** Leaves the transaction to be ended in the round trip that begins the next. */
  public void endLater() {
    unended = true;
  }

  /** {@link #end}, and in the same round trip the {@link #begin} that is about to be asked for. */
  public List<QueryResult> endAndBegin(
      List<String> queries, Settings settings, List<String> statements) {
    List<QueryResult> answers =
        begin(Conditions.concat(queries, List.of(transactions.end())), settings, statements);
    begun = new Begun(snapshotId, settings, statements, answers);
    return answers.subList(0, queries.size());
  }

  private List<QueryResult> begin(List<String> before, Settings settings, List<String> statements) {
    timeout = settings.timeout();
    try {
      return run(
          Conditions.concat(
              before,
              transactions.begin(settings, snapshotId),
              primaryOnly ? List.of(StreamSql.ON_PRIMARY) : List.of(),
              statements));
    } catch (PostgresException failure) {
      throw lostSnapshot(failure)
          ? SnapshotErrors.lost(snapshotId.orElseThrow(), failure)
          : failure;
    }
  }

  /** Runs these statements, and ends the transaction. */
  public List<QueryResult> end(List<String> statements) {
    return run(Conditions.concat(statements, List.of(transactions.end())));
  }

  /** Runs statements in one round trip. After a failure, no transaction is open. */
  public List<QueryResult> run(List<String> statements) {
    return call(open -> execute(open, String.join(";\n", statements)));
  }

  /** BEGIN, and then the statements that set up a transaction that writes. */
  List<String> writing(Settings settings) {
    timeout = settings.timeout();
    return transactions.beginWrite(settings);
  }

  /** Something done on the connection. */
  public interface Call<T> {
    T on(Connection connection) throws SQLException;
  }

  <T> T call(Call<T> work) {
    Connection open = connection();
    try {
      if (!options.endpoint().properties().containsKey("socketTimeout")) {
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
    return Duration.ofNanos(System.nanoTime() - statementStart);
  }

  /** Sorts an error, and drops the connection: a new one is surer than one in an unknown state. */
  public PostgresException failed(SQLException error) {
    boolean timeWasUp = timeIsUp();
    if (error instanceof PSQLException e && e.getServerErrorMessage() != null) {
      close();
    } else {
      abandon();
    }
    checkCancelled();
    return PostgresException.of(error, timeWasUp);
  }

  /** Waits, unless the work is cancelled. */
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

  @Override
  public void close() {
    release().ifPresent(Connections::close);
  }

  public static QueryResult last(List<QueryResult> answers) {
    return answers.get(answers.size() - 1);
  }

  private synchronized Optional<Connection> release() {
    begun = null;
    unended = false;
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

  private Connection connection() {
    checkCancelled();
    Connection open = connection.get();
    if (open != null) {
      return open;
    }
    try {
      open = Connections.open(options.endpoint(), applicationName);
    } catch (SQLException e) {
      throw PostgresException.of(e, false).during("Cannot connect to " + options.endpoint());
    }
    hold(open);
    try {
      initialize(open);
    } catch (SQLException e) {
      throw failed(e).during("sessionInitStatement failed");
    }
    return open;
  }

  private void initialize(Connection open) throws SQLException {
    if (transactions.sessionInit().isPresent()) {
      statementStart = System.nanoTime();
      execute(open, transactions.sessionInit().get());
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

  /** The code differs among versions, and is one that other statements raise too. */
  private boolean lostSnapshot(PostgresException failure) {
    return snapshotId.isPresent()
        && PostgresException.routine(failure.getCause())
            .matches("ImportSnapshot|SetTransactionSnapshot");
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
