package dev.eachbatch;

import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Any failure that eachbatch reports. The message gives the subject, the value and the remedy. */
public class EachBatchException extends RuntimeException {
  private static final long serialVersionUID = 2L;

  /** What went wrong, for a program to act on. */
  public enum Kind {
    /** An option, a name or SQL is wrong. */
    CONFIGURATION,
    /** A login was refused, or a grant is missing. */
    PERMISSION,
    /** A value, a constraint, or stored progress that is damaged. */
    DATA,
    /** A table or a snapshot changed under the job. Run it again. */
    CHANGED,
    /** The retries ran out, or the work was cancelled. Run it again. */
    UNAVAILABLE,
    /** A fault in eachbatch, or inside the server. */
    INTERNAL
  }

  private final Kind kind;
  private final @Nullable String sqlState;
  private final @Nullable String table;

  /** Its kind is CONFIGURATION. */
  public EachBatchException(String message) {
    this(message, null);
  }

  /** Its kind is CONFIGURATION. */
  public EachBatchException(String message, @Nullable Throwable cause) {
    this(Kind.CONFIGURATION, message, null, cause);
  }

  public EachBatchException(
      Kind kind, String message, @Nullable String sqlState, @Nullable Throwable cause) {
    this(kind, message, sqlState, null, cause);
  }

  public EachBatchException(
      Kind kind,
      String message,
      @Nullable String sqlState,
      @Nullable String table,
      @Nullable Throwable cause) {
    super(message, cause);
    this.kind = kind;
    this.table = table;
    this.sqlState = sqlState;
  }

  public Kind kind() {
    return kind;
  }

  /** PostgreSQL's five-character code, if the server or its driver gave one. */
  public Optional<String> sqlState() {
    return Optional.ofNullable(sqlState);
  }

  /** The table for which an export, a sync or a verification has failed; of several, the first. */
  public Optional<String> table() {
    return Optional.ofNullable(table);
  }
}
