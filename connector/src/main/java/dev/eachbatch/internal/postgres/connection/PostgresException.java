package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.sql.SQLException;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.postgresql.util.PSQLException;
import org.postgresql.util.ServerErrorMessage;

/** An error from PostgreSQL or its driver, classified by what can be done about it. */
public final class PostgresException extends EachBatchException {
  private static final long serialVersionUID = 1L;

  /**
   * The transient SQLSTATEs: shutdown, start-up, too many connections, a recovery conflict, a
   * deadlock and a lock timeout.
   */
  private static final Set<String> PASSING =
      Set.of("57P01", "57P02", "57P03", "57P05", "25P03", "53300", "40001", "40P01", "55P03");

  public static final String GRANTS =
      " (ask for GRANT SELECT to read; INSERT, UPDATE or DELETE to write; and USAGE on a schema or a sequence)";

  /**
   * Supabase's pooler reports a full pool and a lost server connection as XX000, with these codes
   * in the text.
   */
  private static final Pattern SUPAVISOR =
      Pattern.compile("\\b(E(POOL)?CHECKOUT|EDBHANDLEREXITED|EMAXCONN)");

  private static final String NOT_A_BOOLEAN = "22P02";

  /** Finds the column that a value did not fit, which only the context of COPY's error names. */
  private static final Pattern COPIED_COLUMN =
      Pattern.compile("(?m)^COPY [^:\n]*?, line \\d+, column ([^:\n]+)");

  /** The SQLSTATEs of each kind, for an error that is not transient. Any other is CONFIGURATION. */
  private static final Map<Kind, String> KINDS =
      Map.of(
          Kind.PERMISSION,
          "28...|42501|08004",
          Kind.DATA,
          "(21|22|23|27|44|54|P0)...|XX00[12]",
          Kind.CHANGED,
          "72000",
          Kind.UNAVAILABLE,
          "(40|53|57|58)...|55006",
          Kind.INTERNAL,
          "XX000|08P01");

  /** The SQLSTATEs of a missing schema, table or column. */
  private static final String MISSING = "3F000|42P01|42703";

  private enum Cure {
    RETRY,
    FEWER_ROWS,
    /** The retries are used up, so an outer retry loop must not start them again. */
    SPENT,
    NONE
  }

  private final Cure cure;

  private PostgresException(
      Kind kind, String message, String state, Cure cure, @Nullable Throwable cause) {
    super(kind, message, state.isEmpty() ? null : state, cause);
    this.cure = cure;
  }

  /**
   * Classifies a driver's error. An operator's cancel has the same SQLSTATE as a timeout, and the
   * text may be translated, so {@code timeWasUp} tells them apart.
   */
  public static PostgresException of(SQLException error, boolean timeWasUp) {
    String state = Objects.toString(error.getSQLState(), "");
    Matcher raised = RaiseSql.RAISED.matcher(reason(error));
    if (state.equals(NOT_A_BOOLEAN) && raised.find()) {
      Kind kind = Kind.valueOf(raised.group(1));
      Cure cure = kind == Kind.UNAVAILABLE ? Cure.RETRY : Cure.NONE;
      return new PostgresException(kind, raised.group(2), "", cure, error);
    }
    Kind kind =
        KINDS.keySet().stream()
            .filter(each -> state.matches(KINDS.get(each)))
            .findFirst()
            .orElse(Kind.CONFIGURATION);
    Cure cure = state.equals("57014") && timeWasUp ? Cure.FEWER_ROWS : Cure.NONE;
    // PgBouncer reports all its own errors as 08P01. A real protocol violation names a routine of
    // PostgreSQL.
    boolean violation = state.equals("08P01") && !routine(error).isEmpty();
    boolean poolerBusy = state.equals("XX000") && SUPAVISOR.matcher(reason(error)).find();
    if ((state.startsWith("08") && !violation) || PASSING.contains(state) || poolerBusy) {
      kind = kind == Kind.PERMISSION ? kind : Kind.UNAVAILABLE;
      cure = Cure.RETRY;
    }
    String remedy =
        switch (state) {
          case "55P03" ->
              " (another transaction holds a lock on the table or on a row; see lockTimeout)";
          case "42501" ->
              routine(error).equals("check_enable_rls")
                  ? " (the setting row_security is off. Turn it on to read the rows that the policies show, or use a role with BYPASSRLS)"
                  : GRANTS;
          case "53300" ->
              " (lower numPartitions, or raise the CONNECTION LIMIT or max_connections)";
          case "57014" -> timeWasUp ? "" : " (someone cancelled it, so it is not tried again)";
          default -> "";
        };
    return new PostgresException(kind, reason(error) + remedy, state, cure, error);
  }

  /** Classifies an error while connecting, when a pooler may answer in the server's place. */
  static PostgresException ofLogin(SQLException error) {
    PostgresException plain = of(error, false);
    String reason = reason(error);
    // PgBouncer's texts are not translated.
    if (reason.contains("unsupported startup parameter")) {
      return plain.finalAs(
          Kind.CONFIGURATION,
          reason
              + ". The pooler refuses it. For extra_float_digits use pgjdbc 42.7.5 or later, for a setting use sessionInitStatement, or add it to the pooler's ignore_startup_parameters");
    } else if (plain.state().equals("08P01")
        && reason.matches(".*(authentication failed|no such user).*")) {
      return plain.finalAs(Kind.PERMISSION, reason);
    } else if (plain.state().equals("08P01") && reason.contains("no such database")) {
      return plain.finalAs(Kind.CONFIGURATION, reason);
    }
    // Supabase's pooler reports too many clients as XX000.
    return plain.state().equals("XX000") && reason.matches("(?is).*(max.?client|too many).*")
        ? new PostgresException(Kind.UNAVAILABLE, reason, "XX000", Cure.RETRY, error)
        : plain;
  }

  /**
   * Makes a failure that the server did not report, and that is not retried. The reason is a
   * clause, for {@link #during}.
   */
  public static PostgresException permanent(Kind kind, String reason, @Nullable Throwable cause) {
    return new PostgresException(kind, reason, "", Cure.NONE, cause);
  }

  /** Makes the failure for a value that PostgreSQL cannot hold, as if the server had refused it. */
  public static PostgresException badValue(String reason) {
    return new PostgresException(Kind.DATA, reason, "22000", Cure.NONE, null);
  }

  /** Returns this failure with another kind and reason, and marked as not to be retried. */
  public PostgresException finalAs(Kind kind, String reason) {
    return new PostgresException(kind, reason, state(), Cure.NONE, getCause());
  }

  /** Makes a transient failure that the server did not report. */
  public static PostgresException passing(String reason) {
    return new PostgresException(Kind.UNAVAILABLE, reason, "", Cure.RETRY, null);
  }

  PostgresException spent() {
    return passing()
        ? new PostgresException(kind(), "" + getMessage(), state(), Cure.SPENT, getCause())
        : this;
  }

  /** Whether the failure is transient, so that the same statement may work in a moment. */
  public boolean passing() {
    return cure == Cure.RETRY;
  }

  /** Whether our statement timeout caused the failure, so that a smaller statement may work. */
  public boolean timedOut() {
    return cure == Cure.FEWER_ROWS;
  }

  /** Whether someone has cancelled the statement, and not our timeout. */
  public boolean cancelled() {
    return state().equals("57014") && !timedOut();
  }

  /** Whether the statement gave up waiting for a lock. */
  public boolean locked() {
    return state().equals("55P03");
  }

  public boolean lasting() {
    return cure == Cure.NONE;
  }

  /**
   * Whether the server rejected a statement and is still up, so that the transaction has surely
   * failed. A crash or a pooler gives other SQLSTATEs.
   */
  boolean refused() {
    return server(getCause()).isPresent()
        && state().matches("|(0A|2[0-47-9A-F]|3.|4[24]|5[45]|P0)...|4000[12]|40P01|57014|25006");
  }

  /** The SQLSTATE, or "" if there is none. */
  public String state() {
    return sqlState().orElse("");
  }

  /** Returns the failure with what was being done put before its message. */
  public PostgresException during(String subject) {
    return told(kind(), subject);
  }

  /**
   * As {@link #during}, for a failure while options are checked. No row is read then, so a bad
   * value is a CONFIGURATION error.
   */
  public PostgresException whileChecking(String subject) {
    return told(kind() == Kind.DATA ? Kind.CONFIGURATION : kind(), subject);
  }

  /**
   * As {@link #during}, for a failure after the options were checked. A table or column that is
   * missing now is a CHANGED error, unless a function refers to it.
   */
  public PostgresException whileRunning(String subject) {
    boolean missing =
        state().matches(MISSING) && server(getCause()).map(ServerErrorMessage::getWhere).isEmpty();
    return told(missing ? Kind.CHANGED : kind(), subject);
  }

  private PostgresException told(Kind kind, String subject) {
    String reason = String.valueOf(getMessage());
    String message =
        subject + ": " + reason + (reason.endsWith(".") || reason.endsWith(";") ? "" : ".");
    return new PostgresException(kind, message, state(), cure, getCause());
  }

  /**
   * Returns the C function in PostgreSQL that raised an error, or "" if the error came from
   * elsewhere.
   */
  static String routine(@Nullable Throwable error) {
    return server(error).map(ServerErrorMessage::getRoutine).orElse("");
  }

  /** Returns the server's message, or empty if the error is the driver's own. */
  static Optional<ServerErrorMessage> server(@Nullable Throwable error) {
    return Optional.ofNullable(error instanceof PSQLException e ? e.getServerErrorMessage() : null);
  }

  private static String reason(SQLException error) {
    ServerErrorMessage server = server(error).orElse(null);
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
