package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Optional;

/**
 * A column that a write sends values for.
 *
 * @param via the type that values are sent as, if PostgreSQL is to convert them to the column's
 * @param modifier the modifier of the type that is sent, such as the length of a varchar; or -1
 */
public record WrittenColumn(
    Column column, Lookalikes lookalikes, Optional<PgType> via, int modifier, Generated generated) {
  /** The types whose own equality tells whether a value has changed. */
  static final String[] BY_VALUE = {
    "bool", "int2", "int4", "int8", "numeric", "uuid", "date", "timestamp", "timestamptz", "bytea"
  };

  /** Whether PostgreSQL generates a column's values. */
  public enum Generated {
    NO,
    /** GENERATED ALWAYS AS IDENTITY, which an insert may override and an update may not. */
    IDENTITY,
    /** A column that is computed from others. It is sent only as a part of the key. */
    COMPUTED
  }

  public String name() {
    return column.name();
  }

  public String quoted() {
    return Quote.name(column.name());
  }

  /** Returns the item of a SET list that stores a value. A stored lookalike stays as it is. */
  public String assignment(String incoming) {
    return quoted() + " = " + lookalikes.assigned(stored(), incoming);
  }

  public PgType sentType() {
    return via.orElse(column.type());
  }

  /** Converts a value that was sent to the column's type. */
  String converted(String sent) {
    return via.isPresent() ? sent + "::" + column.type().sql() : sent;
  }

  String stored() {
    return "target." + quoted();
  }

  /**
   * Returns a query of one array parameter, which fails if a value in it does not fit the column.
   */
  String probe() {
    return "SELECT num_nulls(array_in(?::text::cstring, %s::regtype, %d))"
        .formatted(Quote.text(sentType().sql()), modifier);
  }

  /**
   * Returns the condition that a value would change the stored one. Most types are compared as
   * text: json has no equality, and citext and interval have a loose one.
   */
  String differs(String incoming) {
    PgType scalar = column.type().scalar();
    String differs;
    if (column.type().is("numeric") && column.typmod() >= 0) {
      differs =
          "%s IS DISTINCT FROM round(%s, %d)"
              .formatted(stored(), incoming, Column.scale(column.typmod()));
    } else if (column.type().is("float4", "float8")) {
      // Only the text tells the two zeros apart.
      differs =
          "(%1$s IS DISTINCT FROM %2$s OR %1$s = 0 AND %1$s::text <> %2$s::text)"
              .formatted(stored(), incoming);
    } else if (scalar.is(BY_VALUE)) {
      differs = stored() + " IS DISTINCT FROM " + incoming;
    } else {
      String cast = scalar.is("bpchar") ? "" : "::text";
      differs =
          "%s%s COLLATE pg_catalog.\"C\" IS DISTINCT FROM %s%s"
              .formatted(stored(), cast, incoming, cast);
    }
    return lookalikes.losses().isEmpty()
        ? differs
        : differs + " AND (" + lookalikes.same(stored(), incoming) + ") IS NOT TRUE";
  }
}
