package dev.eachbatch.internal.jdbc;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.sql.Settings;
import java.io.ByteArrayOutputStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyIn;

/**
 * One transaction that writes. BEGIN goes with its first statement; unless committed, it is undone.
 */
public final class Transaction implements AutoCloseable {
  private static final Set<String> ENDING = Set.of("commit", "rollback", "abort");

  private static final int COPY_MESSAGE = 1 << 16;

  private final Session session;
  private List<String> unsent;
  private boolean open = true;

  public Transaction(Session session, Settings settings) {
    this.session = session;
    this.unsent = session.writing(settings);
  }

  /** Runs these before the next statement. */
  public void first(List<String> statements) {
    unsent = Lists.concat(unsent, statements);
  }

  /**
   * Goes on under other settings. The user's own come again, since the earlier ones may have
   * covered them.
   */
  public void switchSettings(Settings earlier, Settings settings) {
    first(settings.undoing(earlier));
    first(session.writing(settings).stream().skip(1).toList());
  }

  /** The rows of each of these queries, in one round trip. */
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
    return call(
        connection -> {
          try (Statement statement = connection.createStatement()) {
            statement.setEscapeProcessing(false);
            long rows = 0;
            int results = 0;
            for (boolean query = statement.execute(sql);
                query || statement.getUpdateCount() != -1;
                query = statement.getMoreResults()) {
              if (results++ >= uncounted) {
                rows +=
                    query
                        ? QueryResult.of(statement.getResultSet()).rows().size()
                        : statement.getUpdateCount();
              }
            }
            return rows;
          }
        });
  }

  /** Runs a statement of ours whose parameters are text, and returns its rows, if it has any. */
  public List<TextRow> bound(String sql, List<String> parameters) {
    flush();
    return call(
        connection -> {
          try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < parameters.size(); i++) {
              statement.setObject(i + 1, parameters.get(i), Types.OTHER);
            }
            return statement.execute()
                ? QueryResult.of(statement.getResultSet()).rows()
                : List.of();
          }
        });
  }

  /** The types of a query's columns, by oid. */
  public List<Integer> types(String query) {
    return QueryResult.last(guarded(() -> session.link().run(withUnsent(List.of(query))))).oids();
  }

  /** Runs a COPY FROM STDIN of these bytes. */
  public void copy(String sql, List<byte[]> parts) {
    flush();
    guarded(
        () ->
            session
                .link()
                .sending(
                    connection -> {
                      CopyIn copy = connection.unwrap(PGConnection.class).getCopyAPI().copyIn(sql);
                      ByteArrayOutputStream message = new ByteArrayOutputStream();
                      for (Iterator<byte[]> each = parts.iterator();
                          each.hasNext();
                          message.reset()) {
                        while (each.hasNext() && message.size() < COPY_MESSAGE) {
                          message.writeBytes(each.next());
                        }
                        copy.writeToCopy(message.toByteArray(), 0, message.size());
                      }
                      return copy.endCopy();
                    }));
  }

  /**
   * Lets a user's code work inside the transaction, on a connection that it cannot commit or close.
   */
  public <T> T lend(Link.Call<T> work) {
    flush();
    return call(
        connection -> {
          // Savepoints and cursors need it. No second BEGIN is sent, as one is open.
          connection.setAutoCommit(false);
          return work.on(
              (Connection)
                  Proxy.newProxyInstance(
                      Transaction.class.getClassLoader(),
                      new Class<?>[] {Connection.class},
                      (proxy, method, arguments) -> {
                        String name = method.getName();
                        if (name.equals("close")
                            || (name.equals("setAutoCommit") && arguments[0].equals(false))) {
                          return null;
                        } else if (name.equals("setAutoCommit")
                            || (ENDING.contains(name)
                                && !(arguments != null
                                    && arguments[0] instanceof java.sql.Savepoint))) {
                          throw new SQLException(
                              "forEach may not call "
                                  + name
                                  + "(): eachbatch commits each batch together with its progress");
                        }
                        try {
                          return method.invoke(connection, arguments);
                        } catch (InvocationTargetException e) {
                          throw requireNonNull(e.getCause());
                        }
                      }));
        });
  }

  /**
   * Runs these statements and commits, in one round trip. A lost connection leaves the outcome
   * unknown.
   */
  public void commit(List<String> statements) {
    change(Lists.concat(statements, List.of("COMMIT")));
    call(
        connection -> {
          connection.setAutoCommit(true);
          return true;
        });
    open = false;
  }

  /** The server rolls back when its connection goes, whatever state that is in. */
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
    List<String> all = Lists.concat(unsent, statements);
    unsent = List.of();
    return all;
  }

  private <T> T call(Link.Call<T> work) {
    return guarded(() -> session.link().call(work));
  }

  /** After a failure the session would connect again, and the next statement commit on its own. */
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

  /**
   * Runs work in a transaction and commits it, again after transient failures: it must be
   * idempotent.
   */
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
