package dev.eachbatch.internal.jdbc;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.sql.RaiseSql;
import java.sql.SQLException;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.postgresql.util.PSQLException;
import org.postgresql.util.ServerErrorMessage;

/** An error from PostgreSQL or its driver, sorted by what can be done about it. */
public final class PostgresException extends EachBatchException {
  private static final long serialVersionUID = 1L;

  /**
   * Shutdown and start-up, too many connections, a recovery conflict, a deadlock, a lock timeout.
   */
  private static final Set<String> PASSING =
      Set.of("57P01", "57P02", "57P03", "57P05", "25P03", "53300", "40001", "40P01", "55P03");

  private static final String NOT_A_BOOLEAN = "22P02";

  /** Only COPY's context says which column a value did not fit. */
  private static final Pattern COPIED_COLUMN =
      Pattern.compile("(?m)^COPY [^:\n]*?, line \\d+, column ([^:\n]+)");

  public enum Kind {
    /** The same statement may work in a moment. */
    TRANSIENT,
    /** Our statement timeout: a smaller statement may work. */
    TIMEOUT,
    PERMANENT
  }

  private final Kind kind;
  private final String state;

  private PostgresException(String message, Kind kind, String state, @Nullable Throwable cause) {
    super(message, cause);
    this.kind = kind;
    this.state = state;
  }

  /** An operator's cancel has a timeout's code, and the text may be translated: only time tells. */
  static PostgresException of(SQLException error, boolean timeWasUp) {
    String state = Objects.toString(error.getSQLState(), "");
    Matcher raised = RaiseSql.RAISED.matcher(reason(error));
    if (state.equals(NOT_A_BOOLEAN) && raised.find()) {
      return new PostgresException(
          raised.group(2), raised.group(1) == null ? Kind.PERMANENT : Kind.TRANSIENT, "", error);
    }
    Kind kind = Kind.PERMANENT;
    // PgBouncer gives every fault the code of a protocol violation. Only PostgreSQL names a
    // routine.
    boolean violation = state.equals("08P01") && !routine(error).isEmpty();
    if ((state.startsWith("08") && !violation) || PASSING.contains(state)) {
      kind = Kind.TRANSIENT;
    } else if (state.equals("57014") && timeWasUp) {
      kind = Kind.TIMEOUT;
    }
    String remedy =
        switch (state) {
          case "55P03" ->
              " (another transaction holds a lock on the table or on a row; see lockTimeout)";
          case "42501" ->
              " (ask for GRANT SELECT on the table, and USAGE on its schema; a write needs its own grant too)";
          case "57014" -> timeWasUp ? "" : " (someone cancelled it, so it is not tried again)";
          default -> "";
        };
    return new PostgresException(reason(error) + remedy, kind, state, error);
  }

  public static PostgresException permanent(String message, @Nullable Throwable cause) {
    return new PostgresException(message, Kind.PERMANENT, "", cause);
  }

  public Kind kind() {
    return kind;
  }

  public String state() {
    return state;
  }

  /** The same failure, told as part of what was being done. */
  public PostgresException during(String subject) {
    String reason = String.valueOf(getMessage());
    return new PostgresException(
        subject + ": " + reason + (reason.endsWith(".") ? "" : "."), kind, state, getCause());
  }

  /** The function of PostgreSQL that raised an error, or empty if something else did. */
  static String routine(@Nullable Throwable error) {
    ServerErrorMessage server = error instanceof PSQLException e ? e.getServerErrorMessage() : null;
    return server == null ? "" : Objects.toString(server.getRoutine(), "");
  }

  private static String reason(SQLException error) {
    ServerErrorMessage server = error instanceof PSQLException e ? e.getServerErrorMessage() : null;
    if (server != null) {
      Matcher copying = COPIED_COLUMN.matcher(Objects.toString(server.getWhere(), ""));
      return server.getMessage()
          + (copying.find() ? ", in column " + copying.group(1) : "")
          + (server.getHint() == null ? "" : ". " + server.getHint());
    }
    Throwable cause = error.getCause();
    return error.getMessage() + (cause == null ? "" : " (" + cause + ")");
  }
}
