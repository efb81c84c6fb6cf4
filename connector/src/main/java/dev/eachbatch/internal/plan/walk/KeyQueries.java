package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.KeyText;
import java.util.List;
import java.util.function.Function;

/**
 * Runs the queries that return keys. Once the server could not send a key as text, it asks for
 * {@link KeyText}.
 */
public final class KeyQueries {
  private final Key key;
  private boolean bytes;

  public KeyQueries(Key key) {
    this.key = key;
  }

  /** Whether the failure may be that of a key which is not UTF-8. */
  static boolean unsendable(PostgresException failure) {
    return failure.state().equals("22021");
  }

  /**
   * The rows of a query that is a transaction of its own.
   *
   * @param others names for the columns that follow the key's
   */
  public List<TextRow> rows(Function<String, List<TextRow>> run, String query, String... others) {
    while (true) {
      try {
        return run.apply(sql(query, others));
      } catch (PostgresException failure) {
        if (!learns(failure)) {
          throw failure;
        }
      }
    }
  }

  /** The query to send, for a caller who repeats the transaction whenever this {@link #learns}. */
  public String sql(String query, String... others) {
    return bytes ? KeyText.sendable(query, key, List.of(others)) : query;
  }

  /** Returns whether the query that failed is worth asking again. */
  public boolean learns(PostgresException failure) {
    boolean learns = !bytes && unsendable(failure);
    bytes |= learns;
    return learns;
  }
}
