package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.SqlText;
import java.util.Collection;

/** Removes from an error what a copy must not show: a hidden value, or the constants of a mask. */
public final class Secrets {
  /**
   * With these SQLSTATEs, PostgreSQL's message is about the connection or the server, and quotes no
   * row.
   */
  private static final String HARMLESS = "(08|28|40|53|55|57|58|72)...|42501|";

  private static final String WITHHELD = "(hidden)";

  private Secrets() {}

  /**
   * Cleans an error from reading a table that has hidden values.
   *
   * @param byKeys whether the table was read in ranges of keys, whose boundaries are values too
   */
  public static EachBatchException outOfRead(
      EachBatchException error, String table, boolean byKeys) {
    String state = error.sqlState().orElse("");
    if (!state.matches(HARMLESS) && error.kind() != EachBatchException.Kind.CHANGED) {
      return without(
          error,
          "Cannot read %s: PostgreSQL has failed with SQLSTATE %s. Its message may quote a hidden value, so it is withheld. Try the table's where and masks in psql."
              .formatted(table, state));
    }
    return byKeys
        ? without(
            error,
            String.valueOf(error.getMessage())
                .replaceAll("(?s)\\[.*\\)(?=: | of | takes )", WITHHELD))
        : error;
  }

  /** Cleans an error from checking masks, in which PostgreSQL quotes the token that it fails on. */
  static EachBatchException outOfCheck(
      EachBatchException error, Collection<String> masks, Collection<String> columns) {
    String message = String.valueOf(error.getMessage());
    for (String mask : masks) {
      for (String token : SqlText.tokens(mask)) {
        if (token.matches("(?s).+['\"$]") && !columns.contains(SqlText.fold(token))) {
          String content = token.replaceAll("^[eE]?['\"]|['\"]$|\\$\\w*\\$", "");
          message = message.replace(token, WITHHELD).replace('"' + content + '"', WITHHELD);
        }
      }
    }
    // These SQLSTATEs quote a constant or a part of one, and may spell it unlike the mask.
    boolean quoting = error.sqlState().orElse("").matches("22...|42601|P0...");
    return without(
        error, quoting ? message.replaceAll("(?s)(?<=[a-z]:? )\".*\"", WITHHELD) : message);
  }

  /** Drops the cause too, since it has the server's whole message and Spark would log it. */
  private static EachBatchException without(EachBatchException error, String message) {
    return new EachBatchException(error.kind(), message, error.sqlState().orElse(null), null);
  }
}
