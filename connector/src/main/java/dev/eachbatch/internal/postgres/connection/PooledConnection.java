package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.options.Endpoint;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.sql.BackendSql;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.TimeZone;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;
import org.postgresql.PGConnection;
import org.postgresql.PGProperty;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.Parser;
import org.postgresql.core.TransactionState;

/** One connection from the pool, and what is known of its backend. */
final class PooledConnection {
  private static final Duration RESET = Duration.ofSeconds(3);

  final Connection connection;
  private final ConnectionPool.Login login;
  private volatile @Nullable BackendSql backend;
  private @Nullable RowStream stream;
  private boolean pooled;
  private String role = "";

  private PooledConnection(ConnectionPool.Login login) throws SQLException {
    this.login = login;
    this.connection = ConnectionPool.borrow(login);
  }

  static PooledConnection borrow(Endpoint endpoint, List<String> init, String name)
      throws SQLException {
    return new PooledConnection(
        new ConnectionPool.Login(endpoint, TimeZone.getDefault().getID(), init, name));
  }

  boolean reused() {
    return ConnectionPool.used(connection);
  }

  /**
   * Sets application_name, and finds out the backend, the server's role, and whether a pooler is in
   * between.
   */
  void greet() throws SQLException {
    String name =
        login
            .endpoint()
            .properties()
            .getOrDefault(PGProperty.APPLICATION_NAME.getName(), login.name());
    TextRow row =
        execute(BackendSql.greeting(Optional.of(name).filter(unused -> reused())))
            .get(0)
            .rows()
            .get(0);
    // A pooler makes up the process id that it gives at login.
    pooled = row.number(BackendSql.PID) != connection.unwrap(PGConnection.class).getBackendPID();
    backend = pooled ? null : identity(row);
    role = row.text("role");
  }

  /** Returns "primary" or "standby", as of {@link #greet}. */
  String role() {
    return role;
  }

  boolean pooled() {
    return pooled;
  }

  /** Returns the connection's backend. Behind a pooler, there is one only during a transaction. */
  Optional<BackendSql> backend() {
    return Optional.ofNullable(backend);
  }

  /** Sets how long a read from the socket may wait. Zero is no limit. */
  void limit(Duration silence) throws SQLException {
    connection.setNetworkTimeout(
        Runnable::run, (int) Math.min(Integer.MAX_VALUE, silence.toMillis()));
  }

  /** Runs statements, and returns the results of those that are queries. */
  List<QueryResult> execute(String sql) throws SQLException {
    List<QueryResult> results = new ArrayList<>();
    execute(sql, results::add, count -> {});
    return results;
  }

  /**
   * Runs statements, and reports each query's result and each statement's row count. A
   * PreparedStatement would mistake jsonb's {@code ?} operator for a parameter.
   */
  void execute(String sql, Consumer<QueryResult> results, LongConsumer counts) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      for (boolean rows = statement.execute(sql);
          rows || statement.getUpdateCount() != -1;
          rows = statement.getMoreResults()) {
        long count = statement.getUpdateCount();
        if (rows) {
          QueryResult result = QueryResult.of(statement.getResultSet());
          count = result.rows().size();
          result.rows().stream()
              .limit(1)
              .filter(row -> pooled && row.names().contains(BackendSql.PID))
              .forEach(row -> backend = identity(row));
          results.accept(result);
        }
        counts.accept(count);
      }
    }
    backend = pooled && idle() ? null : backend;
  }

  /**
   * Starts a query in the open transaction. It bypasses pgjdbc, so JDBC's escapes are undone here.
   */
  RowStream stream(String sql) throws SQLException {
    BaseConnection driver = connection.unwrap(BaseConnection.class);
    if (driver.getTransactionState() != TransactionState.OPEN) {
      throw new SQLException("The connection was lost, and its transaction with it", "08006");
    }
    String plain = Parser.replaceProcessing(sql, true, driver.getStandardConformingStrings());
    stream = new RowStream(driver, SqlText.withSingleQuestionMarks(plain));
    return stream;
  }

  /**
   * Whether a query's rows are still on their way. Another statement would take them for its own.
   */
  boolean streaming() {
    return stream != null && !stream.ended();
  }

  /** Whether the connection is open and in no transaction. */
  boolean idle() throws SQLException {
    return !connection.isClosed()
        && connection.unwrap(BaseConnection.class).getTransactionState() == TransactionState.IDLE;
  }

  /**
   * Gives the connection back to the pool. This or {@link #abandon} must be called exactly once.
   */
  void close(boolean reusable) {
    boolean clean;
    try {
      clean = reusable && idle();
      // A user's function or trigger may have left a setting or a lock. Behind a pooler, the
      // backend is not ours to reset.
      if (clean && !pooled) {
        limit(RESET);
        execute("DISCARD ALL");
      }
    } catch (SQLException gone) {
      clean = false;
    }
    ConnectionPool.giveBack(login, connection, clean);
  }

  /** Cancels the running statement, and closes the connection. */
  void abandon() {
    Connections.abandon(connection);
    close(false);
  }

  private BackendSql identity(TextRow row) {
    return new BackendSql(
        row.number(BackendSql.PID), row.text("server"), row.text("since"), pooled);
  }
}
