package dev.eachbatch.internal.common;

import com.google.errorprone.annotations.FormatMethod;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes errors of each kind. A message gives the subject, the value and the remedy. */
public final class Errors {
  private Errors() {}

  @FormatMethod
  public static EachBatchException configuration(String format, @Nullable Object... values) {
    return new EachBatchException(Kind.CONFIGURATION, format.formatted(values), null, null);
  }

  @FormatMethod
  public static EachBatchException data(String format, @Nullable Object... values) {
    return new EachBatchException(Kind.DATA, format.formatted(values), null, null);
  }

  @FormatMethod
  public static EachBatchException changed(String format, @Nullable Object... values) {
    return new EachBatchException(Kind.CHANGED, format.formatted(values), null, null);
  }

  @FormatMethod
  public static EachBatchException unavailable(String format, @Nullable Object... values) {
    return new EachBatchException(Kind.UNAVAILABLE, format.formatted(values), null, null);
  }

  @FormatMethod
  public static EachBatchException internal(String format, @Nullable Object... values) {
    return new EachBatchException(Kind.INTERNAL, format.formatted(values), null, null);
  }

  /** Throws an error of kind CONFIGURATION if something is wrong. */
  @FormatMethod
  public static void refuse(boolean wrong, String format, @Nullable Object... values) {
    if (wrong) {
      throw configuration(format, values);
    }
  }

  /** Returns a copy of an error with another message, and the same kind, SQLSTATE and cause. */
  public static EachBatchException reworded(EachBatchException error, String message) {
    return new EachBatchException(
        error.kind(),
        message,
        error.sqlState().orElse(null),
        error.table().orElse(null),
        error.getCause());
  }

  /** Returns the error with the name of the table that it is about, unless it has one already. */
  public static EachBatchException about(String table, EachBatchException error) {
    if (error.table().isPresent()) {
      return error;
    }
    EachBatchException named =
        new EachBatchException(
            error.kind(),
            "" + error.getMessage(),
            error.sqlState().orElse(null),
            table,
            error.getCause());
    named.setStackTrace(error.getStackTrace());
    return named;
  }

  /** Turns an error into strings, since Spark's RPC may not be able to load our classes. */
  public static List<String> pack(EachBatchException error) {
    return List.of(error.kind().name(), "" + error.getMessage(), error.sqlState().orElse(""));
  }

  public static EachBatchException unpack(List<?> parts) {
    String state = parts.get(2).equals("") ? null : (String) parts.get(2);
    return new EachBatchException(
        Kind.valueOf((String) parts.get(0)), (String) parts.get(1), state, null);
  }
}
