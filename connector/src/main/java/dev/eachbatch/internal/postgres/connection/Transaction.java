package dev.eachbatch.internal.postgres.connection;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.sql.Settings;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Types;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import org.apache.commons.collections4.ListUtils;
import org.jspecify.annotations.Nullable;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyIn;
import org.postgresql.copy.PGCopyOutputStream;

/**
 * A transaction that writes. BEGIN is sent with the first statement, and closing without a commit
 * rolls back.
 */
public final class Transaction implements AutoCloseable {
  private static final Set<String> ENDING = Set.of("commit", "rollback", "abort", "setAutoCommit");

  private static final int COPY_MESSAGE = 1 << 16;

  private final Session session;
  private List<String> unsent;
  private boolean open = true;

  public Transaction(Session session, Settings settings) {
    this.session = session;
    this.unsent = session.writing(settings);
  }

  /** Queues statements to be sent ahead of the next one, in its round trip. */
  public void first(List<String> statements) {
    unsent = ListUtils.union(unsent, statements);
  }

  /**
   * Changes the settings for the statements that follow. The user's own are repeated, in case ours
   * overrode them.
   */
  public void switchSettings(Settings earlier, Settings settings) {
    first(settings.undoing(earlier));
    first(session.writing(settings).stream().skip(1).toList());
  }

  /** Runs queries in one round trip, and returns the rows of each. */
  public List<List<TextRow>> answers(List<String> queries) {
    return QueryResult.last(queries.size(), guarded(() -> session.link().run(withUnsent(queries))))
        .stream()
        .map(QueryResult::rows)
        .toList();
  }

  public List<TextRow> rows(String query) {
    return answers(List.of(query)).get(0);
  }

  /** Runs statements in one round trip, and returns how many rows they changed or returned. */
  public long change(List<String> statements) {
    int uncounted = unsent.size();
    String sql = String.join(";\n", withUnsent(statements));
    List<Long> counts = new ArrayList<>();
    return call(
        pooled -> {
          pooled.execute(sql, result -> {}, counts::add);
          return counts.stream().skip(uncounted).mapToLong(count -> count).sum();
        });
  }

  /**
   * Runs a statement and returns its rows, if it has any. A parameter is text or a {@link
   * BinaryArray}.
   */
  public List<TextRow> bound(String sql, List<?> parameters) {
    return bound(
        sql,
        parameters,
        statement ->
            statement.execute() ? QueryResult.of(statement.getResultSet()).rows() : List.of());
  }

  /**
   * Runs a statement as {@link #bound} does, and returns how many rows it changed, or the count
   * that it selects.
   */
  public long counted(String sql, List<?> parameters) {
    return bound(
        sql,
        parameters,
        statement ->
            statement.execute()
                ? Long.valueOf(QueryResult.of(statement.getResultSet()).rows().get(0).text(0))
                : Long.valueOf(statement.getUpdateCount()));
  }

  private <T> T bound(
      String sql, List<?> parameters, ReconnectingConnection.Call<PreparedStatement, T> run) {
    flush();
    return call(
        pooled -> {
          try (PreparedStatement statement = pooled.connection.prepareStatement(sql)) {
            for (int i = 0; i < parameters.size(); i++) {
              if (parameters.get(i) instanceof BinaryArray array) {
                statement.setArray(i + 1, array.on(pooled.connection));
              } else {
                statement.setObject(i + 1, parameters.get(i), Types.OTHER);
              }
            }
            return run.on(statement);
          }
        });
  }

  /** Returns the oids of the types of a query's columns. */
  public List<Integer> types(String query) {
    return QueryResult.last(guarded(() -> session.link().run(withUnsent(List.of(query))))).oids();
  }

  /** Runs a COPY FROM STDIN of these bytes, and returns how many rows it has added. */
  public long copy(String sql, List<byte[]> parts) {
    flush();
    return call(pooled -> copy(pooled.connection, sql, parts));
  }

  private static long copy(Connection connection, String sql, List<byte[]> parts)
      throws SQLException {
    CopyIn copy = new PGCopyOutputStream(connection.unwrap(PGConnection.class), sql, COPY_MESSAGE);
    for (byte[] part : parts) {
      copy.writeToCopy(part, 0, part.length);
    }
    return copy.endCopy();
  }

  /**
   * Runs a user's code in this transaction, on a connection that the code cannot commit or close.
   */
  public <T> T lend(ReconnectingConnection.Call<Connection, T> work) {
    flush();
    return guarded(
        () ->
            session
                .link()
                .lend(
                    connection -> {
                      // Savepoints and cursors need autocommit off. pgjdbc sends no second BEGIN,
                      // as a transaction is open.
                      connection.setAutoCommit(false);
                      InvocationHandler lent =
                          (proxy, method, given) -> lent(connection, method, given);
                      Class<?>[] types = {Connection.class};
                      return work.on(
                          (Connection)
                              Proxy.newProxyInstance(getClass().getClassLoader(), types, lent));
                    }));
  }

  private static @Nullable Object lent(Connection connection, Method method, Object[] given)
      throws Throwable {
    String name = method.getName();
    if (name.equals("close") || (name.equals("setAutoCommit") && given[0].equals(false))) {
      return null;
    } else if (ENDING.contains(name) && !(given != null && given[0] instanceof Savepoint)) {
      throw new SQLException(
          "forEach may not call "
              + name
              + "(): eachbatch commits each batch together with its progress");
    }
    try {
      return method.invoke(connection, given);
    } catch (InvocationTargetException e) {
      throw requireNonNull(e.getCause());
    }
  }

  /**
   * Runs the statements and commits, in one round trip. A lost connection leaves the outcome
   * unknown.
   */
  public void commit(List<String> statements) {
    change(ListUtils.union(statements, List.of("COMMIT")));
    call(
        pooled -> {
          pooled.connection.setAutoCommit(true);
          return true;
        });
    open = false;
  }

  /** Rolls back by dropping the connection, which works whatever state that is in. */
  @Override
  public void close() {
    if (open) {
      open = false;
      session.close();
    }
  }

  private void flush() {
    if (!unsent.isEmpty()) {
      change(List.of());
    }
  }

  private List<String> withUnsent(List<String> statements) {
    List<String> all = ListUtils.union(unsent, statements);
    unsent = List.of();
    return all;
  }

  private <T> T call(ReconnectingConnection.Call<PooledConnection, T> work) {
    return guarded(() -> session.link().call(work));
  }

  /**
   * Refuses statements after a failure. The session would reconnect, and each would commit on its
   * own.
   */
  private <T> T guarded(Supplier<T> step) {
    if (!open) {
      throw new IllegalStateException("The transaction is over.");
    }
    try {
      return step.get();
    } catch (PostgresException failure) {
      open = false;
      throw failure;
    }
  }

  /** Runs and commits work, which must be idempotent: it is retried after transient failures. */
  public static <T> T run(Session session, Settings settings, Function<Transaction, T> work) {
    return Retries.run(
        () -> {
          try (Transaction transaction = new Transaction(session, settings)) {
            T result = work.apply(transaction);
            transaction.commit(List.of());
            return result;
          }
        });
  }
}
