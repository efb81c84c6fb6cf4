package dev.eachbatch;

import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Any failure that eachbatch reports. The message says what is wrong and how to fix it. */
public class EachBatchException extends RuntimeException {
  private static final long serialVersionUID = 2L;

  /** The kind of failure, by which a program can decide whether to run the job again. */
  public enum Kind {
    /** An option, a name or some SQL is wrong. */
    CONFIGURATION,
    /** A login was refused, or a grant is missing. */
    PERMISSION,
    /**
     * A value cannot be read or written, a constraint is violated, or stored progress is damaged.
     */
    DATA,
    /** A table or a snapshot changed while the job ran. Run the job again. */
    CHANGED,
    /** The retries ran out, or the work was cancelled. Run the job again. */
    UNAVAILABLE,
    /** There is a fault in eachbatch or inside the server. */
    INTERNAL
  }

  private final Kind kind;
  private final @Nullable String sqlState;
  private final @Nullable String table;

  /** Creates an error of kind {@link Kind#CONFIGURATION}. */
  public EachBatchException(String message) {
    this(message, null);
  }

  /** Creates an error of kind {@link Kind#CONFIGURATION}, with its cause. */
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
    // Spark Connect passes on only an error's message and stack trace, so the first frame tells the
    // rest.
    StackTraceElement frame =
        new StackTraceElement(
            Kind.class.getName(),
            kind.name(),
            sqlState == null ? "no SQLSTATE" : "SQLSTATE " + sqlState,
            -1);
    setStackTrace(
        Stream.concat(Stream.of(frame), Stream.of(getStackTrace()))
            .toArray(StackTraceElement[]::new));
  }

  /** Returns the kind of failure. */
  public Kind kind() {
    return kind;
  }

  /** Returns PostgreSQL's five-character error code, if the server or its driver gave one. */
  public Optional<String> sqlState() {
    return Optional.ofNullable(sqlState);
  }

  /** Returns the first table for which an export, a sync or a verification has failed. */
  public Optional<String> table() {
    return Optional.ofNullable(table);
  }
}
