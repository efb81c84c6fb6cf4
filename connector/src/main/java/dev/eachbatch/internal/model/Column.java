package dev.eachbatch.internal.model;

import java.util.Optional;
import java.util.Set;

/**
 * A column that the user may read.
 *
 * @param sql the SQL that refers to the column
 * @param oid the column's type, as a result set reports it
 * @param typmod the type modifier, or -1
 * @param dimensions the declared dimensions of an array, which PostgreSQL does not enforce
 * @param origin present for a column of a relation, and absent for a query's
 */
public record Column(
    String name,
    String sql,
    PgType type,
    int oid,
    int typmod,
    int dimensions,
    boolean nullable,
    Optional<Origin> origin) {
  /** A column's attnum, and the oids of its declared type and collation. */
  public record Origin(int number, long type, long collation) {}

  /** Makes a column of a query's result. */
  public Column(String name, String sql, PgType type, int oid, int typmod) {
    this(name, sql, type, oid, typmod, 1, true, Optional.empty());
  }

  public Column declared(int declaredDimensions, boolean isNullable, Origin row) {
    int depth = Math.max(1, declaredDimensions);
    return new Column(name, sql, type, oid, typmod, depth, isNullable, Optional.of(row));
  }

  /** Whether the column's type allows only values that are too short for TOAST. */
  boolean small() {
    return type.isFixedWidth()
        || type.is("uuid")
        || type.kind() == PgType.Kind.ENUM
        || (typmod >= 0 && (type.is("numeric") || (type.is("varchar", "bpchar") && typmod < 300)));
  }

  /** The declared scale of a numeric, which from PostgreSQL 15 may be negative. */
  public static int scale(int typmod) {
    return (((typmod - 4) & 0x7ff) ^ 1024) - 1024;
  }

  /** Returns the column with its type's default order, for conditions that use no known index. */
  public KeyColumn plain() {
    return keyed(new Ordering("", Ordering.PLAIN_OPERATORS, Set.of(Ordering.Trait.DEFAULT)));
  }

  public KeyColumn keyed(Ordering ordering) {
    return new KeyColumn(name, sql, false, type, ordering, nullable, false, false);
  }
}
