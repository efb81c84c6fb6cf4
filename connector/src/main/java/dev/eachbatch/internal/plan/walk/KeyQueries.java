package dev.eachbatch.internal.plan.walk;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.KeyText;
import java.util.List;
import java.util.function.Function;

/**
 * Runs the queries that return keys. After a key could not be sent as text, it asks for all keys as
 * {@link KeyText}.
 */
public final class KeyQueries {
  private final Key key;
  private boolean bytes;

  public KeyQueries(Key key) {
    this.key = key;
  }

  /** Whether the failure may come from a key that is not valid UTF-8. */
  static boolean unsendable(PostgresException failure) {
    return failure.state().equals("22021");
  }

  /**
   * Runs a query that is a transaction of its own, and again if a key was unsendable.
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

  /**
   * Returns the query to send, for a caller who repeats the transaction when {@link #learns} says
   * so.
   */
  public String sql(String query, String... others) {
    return bytes ? KeyText.sendable(query, key, List.of(others)) : query;
  }

  /** Notes an unsendable key, and returns whether the query that failed is worth running again. */
  public boolean learns(PostgresException failure) {
    boolean learns = !bytes && unsendable(failure);
    bytes |= learns;
    return learns;
  }
}
