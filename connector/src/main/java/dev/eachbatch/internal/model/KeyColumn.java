package dev.eachbatch.internal.model;

import dev.eachbatch.internal.options.SqlText;
import java.io.Serializable;
import java.util.stream.Stream;

/**
 * One column of a key or an index.
 *
 * @param name the column's name, or the text of the expression
 * @param sql the SQL that refers to the column
 */
public record KeyColumn(
    String name,
    String sql,
    boolean expression,
    PgType type,
    Ordering ordering,
    boolean nullable,
    boolean descending,
    boolean nullsFirst)
    implements Serializable {

  /** Returns the column's name, or the names that its expression mentions. */
  public Stream<String> inputs() {
    return expression ? SqlText.names(name).stream() : Stream.of(name);
  }

  KeyColumn reversed() {
    return ordered(!descending, !nullsFirst);
  }

  public KeyColumn ordered(boolean isDescending, boolean hasNullsFirst) {
    return new KeyColumn(
        name, sql, expression, type, ordering, nullable, isDescending, hasNullsFirst);
  }

  /** Returns this column as referred to by other SQL, such as a subquery's output. */
  public KeyColumn at(String otherSql) {
    return new KeyColumn(
        name, otherSql, expression, type, ordering, nullable, descending, nullsFirst);
  }

  /** Whether the index gives rows in the stated order. */
  public boolean sorts(boolean isDescending, boolean hasNullsFirst) {
    return descending == isDescending && (!nullable || nullsFirst == hasNullsFirst);
  }

  /** Whether equal values always have equal text. Numerics (1.0 and 1.00) and citext do not. */
  public boolean canonical() {
    return type.is("text", "varchar")
        ? natural() && ordering.has(Ordering.Trait.DETERMINISTIC)
        : natural()
            && (type.kind() == PgType.Kind.ENUM
                || type.is("int2", "int4", "int8", "oid", "bool", "uuid", "date"));
  }

  /**
   * Whether the index compares with the type's usual operators, and not a custom operator class.
   */
  public boolean natural() {
    return ordering.has(Ordering.Trait.DEFAULT) || ordering.has(Ordering.Trait.BYTEWISE);
  }

  @Override
  public String toString() {
    String nulls = nullsFirst ? " NULLS FIRST" : " NULLS LAST";
    return name + (descending ? " DESC" : "") + (nullable && nullsFirst != descending ? nulls : "");
  }
}
