package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.EachBatchException.Kind;
import java.util.regex.Pattern;

/**
 * Fails a statement from inside it, so that a check costs no round trip and nothing after it runs.
 * SQL has no RAISE, so the message is marked and cast to a boolean.
 */
public final class RaiseSql {

  /** Finds the kind and the message in PostgreSQL's error. An UNAVAILABLE error is retried. */
  public static final Pattern RAISED =
      Pattern.compile("eachbatch (CONFIGURATION|DATA|CHANGED|UNAVAILABLE)<<(.*)>>", Pattern.DOTALL);

  private RaiseSql() {}

  /** An expression that fails with the text of these expressions, joined. */
  public static String error(Kind kind, String... parts) {
    return "concat('eachbatch %s<<', %s, '>>')::boolean".formatted(kind, String.join(", ", parts));
  }

  /** A statement that fails if the condition holds. */
  public static String when(String condition, Kind kind, String message) {
    return "SELECT " + error(kind, Quote.text(message)) + " WHERE " + condition;
  }
}
