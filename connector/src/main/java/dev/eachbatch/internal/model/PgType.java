package dev.eachbatch.internal.model;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A PostgreSQL type, with any domain resolved to its base.
 *
 * @param sql the qualified name. It has no length modifier, so a cast to it never truncates.
 * @param typmod the modifier that a domain gave the type, or -1
 * @param labels the labels of an enum
 * @param attributes the fields of a composite
 */
public record PgType(
    String sql,
    String name,
    Kind kind,
    int typmod,
    @Nullable PgType element,
    List<String> labels,
    List<Attribute> attributes)
    implements Serializable {
  public record Attribute(String name, PgType type, int typmod) implements Serializable {}

  public enum Kind {
    BUILT_IN,
    ENUM,
    COMPOSITE,
    ARRAY,
    OTHER
  }

  public static PgType builtIn(String name) {
    return new PgType("pg_catalog." + name, name, Kind.BUILT_IN, -1, null, List.of(), List.of());
  }

  public PgType inArray() {
    return new PgType(sql + "[]", "_" + name, Kind.ARRAY, -1, this, List.of(), List.of());
  }

  /** Returns an array's element type, and any other type itself. */
  public PgType scalar() {
    return element == null ? this : element;
  }

  public boolean is(String... builtInNames) {
    return kind == Kind.BUILT_IN && Arrays.asList(builtInNames).contains(name);
  }

  /** Whether this is one of the common built-in types of fixed width. */
  public boolean isFixedWidth() {
    return is("bool", "int2", "int4", "int8", "float4", "float8", "date")
        || is("timestamp", "timestamptz");
  }

  /**
   * Whether the type has values that Spark's types lack, such as an infinite date or an array's
   * lower bound.
   */
  public boolean hasStandIns() {
    return is("date", "timestamp", "timestamptz", "time", "timetz")
        || element != null
        || kind == Kind.COMPOSITE;
  }
}
