package dev.eachbatch.internal.sql;

import java.util.regex.Pattern;

/**
 * Fails a statement from inside it, so that a check costs no round trip and nothing after it runs.
 * SQL has no RAISE, so the message is marked and cast to a boolean.
 */
public final class RaiseSql {
  /** Finds the message in PostgreSQL's error. The first group is present if it may pass. */
  public static final Pattern RAISED = Pattern.compile("eachbatch(\\?)?<<(.*)>>", Pattern.DOTALL);

  private RaiseSql() {}

  /** An expression that fails with the text of these expressions, joined. */
  public static String error(String... parts) {
    return "concat('eachbatch<<', %s, '>>')::boolean".formatted(String.join(", ", parts));
  }

  /** A statement that fails if the condition holds. */
  static String when(String condition, String message) {
    return "SELECT " + error(Quote.text(message)) + " WHERE " + condition;
  }

  /** Likewise, for a fault that another connection may not have. */
  static String retryWhen(String condition, String message) {
    return "SELECT concat('eachbatch?<<', %s, '>>')::boolean WHERE %s"
        .formatted(Quote.text(message), condition);
  }
}
