package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.PgType;
import java.util.Collection;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The one place where a name or a value becomes SQL. */
public final class Quote {
  private Quote() {}

  public static String name(String name) {
    return '"' + name.replace("\"", "\"\"") + '"';
  }

  /** Returns a string literal that means the same whatever standard_conforming_strings is. */
  public static String text(String value) {
    String quoted = "'" + value.replace("'", "''") + "'";
    return value.contains("\\") ? "E" + quoted.replace("\\", "\\\\") : quoted;
  }

  public static String value(String value, PgType type) {
    if (value.startsWith(KeyText.MARK)
        && value.substring(KeyText.MARK.length()).matches("[0-9a-f]+")) {
      return "E'"
          + value.substring(KeyText.MARK.length()).replaceAll("..", "\\\\x$0")
          + "'::"
          + type.sql();
    }
    return value.equals(KeyPredicate.UNKNOWN)
        ? "(SELECT NULL::" + type.sql() + ")"
        : text(value) + "::" + type.sql();
  }

  /**
   * Refers to a column for a comparison. A domain over an enum has no operators until it is cast to
   * the enum.
   */
  public static String column(String name, PgType type) {
    return type.kind() == PgType.Kind.ENUM ? name(name) + "::" + type.sql() : name(name);
  }

  public static String array(Collection<? extends @Nullable Object> values, String elementType) {
    return values.stream()
        .map(value -> value == null ? "NULL" : text(value.toString()))
        .collect(joining(", ", "ARRAY[", "]::" + elementType + "[]"));
  }

  /** Transposes rows into one array literal for each column. */
  public static List<String> columns(
      List<? extends List<? extends @Nullable String>> rows, int count) {
    List<StringBuilder> arrays =
        Stream.generate(() -> new StringBuilder("{")).limit(count).toList();
    for (List<? extends @Nullable String> row : rows) {
      for (int i = 0; i < count; i++) {
        StringBuilder array = arrays.get(i);
        element(array.length() == 1 ? array : array.append(','), row.get(i));
      }
    }
    return arrays.stream().map(array -> array.append('}').toString()).toList();
  }

  /** Returns a row as a line of COPY's text format. */
  public static String copyLine(List<@Nullable String> row) {
    StringBuilder line = new StringBuilder(16 * row.size());
    for (String value : row) {
      line.append(
              value == null
                  ? "\\N"
                  : value
                      .replace("\\", "\\\\")
                      .replace("\t", "\\t")
                      .replace("\n", "\\n")
                      .replace("\r", "\\r"))
          .append('\t');
    }
    line.setCharAt(line.length() - 1, '\n');
    return line.toString();
  }

  /** Appends one element of an array's text. */
  public static void element(StringBuilder array, @Nullable String value) {
    if (value == null) {
      array.append("NULL");
    } else {
      array.append('"').append(value.replace("\\", "\\\\").replace("\"", "\\\"")).append('"');
    }
  }

  /**
   * Returns a select item that unnests an array literal. Other than the common types go by way of
   * text[], since not every type has an array type.
   */
  public static String unnest(String array, PgType type) {
    return type.isFixedWidth() || type.is("numeric", "text", "uuid", "bytea")
        ? "unnest(%s::%s[])".formatted(array, type.sql())
        : "unnest(%s::text[])::%s".formatted(array, type.sql());
  }
}
