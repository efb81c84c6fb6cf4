package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.options.SqlText;
import java.util.Collection;

/** Takes out of an error what a copy must not show: a hidden value, or the constants of a mask. */
public final class Secrets {
  /**
   * With these SQLSTATEs, PostgreSQL's message is about the connection or the server, and quotes no
   * row.
   */
  private static final String HARMLESS = "(08|28|40|53|55|57|58|72)...|42501|";

  private static final String WITHHELD = "(hidden)";

  private Secrets() {}

  /**
   * An error that was met while the rows of a table with hidden values were read.
   *
   * @param byKeys whether it was read in ranges of keys, whose boundaries are values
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

  /**
   * An error that was met while masks were checked. PostgreSQL quotes the token that it stumbles
   * on.
   */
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
    // These quote a constant or a part of it, in a form that need not be the mask's own.
    boolean quoting = error.sqlState().orElse("").matches("22...|42601|P0...");
    return without(
        error, quoting ? message.replaceAll("(?s)(?<=[a-z]:? )\".*\"", WITHHELD) : message);
  }

  /** The cause has the server's whole message, and Spark would log it. */
  private static EachBatchException without(EachBatchException error, String message) {
    return new EachBatchException(error.kind(), message, error.sqlState().orElse(null), null);
  }
}
