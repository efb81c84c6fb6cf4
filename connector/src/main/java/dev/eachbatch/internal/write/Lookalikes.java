package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The stored values that Spark cannot tell from one that it sends, since a read gives both alike.
 *
 * @param kinds those that a write leaves as they are
 * @param standIns the text of what a read gives for the infinities, if it is not known whether such
 *     a value means itself or an infinity; else none
 */
public record Lookalikes(Column column, Set<Lookalikes.Kind> kinds, List<String> standIns) {
  /** What a read drops. */
  public enum Kind {
    /** The zeros at the end of a numeric that has no declared scale. */
    ZEROS,
    /** The offset of a timetz. */
    OFFSET,
    /** The lower bounds of an array. */
    BOUNDS
  }

  /** What to store: a value that comes back as it was read stays as it is. */
  String assigned(String stored, String incoming) {
    String checked =
        standIns.isEmpty()
            ? incoming
            : "CASE WHEN NOT (%s AND %s) IS TRUE THEN %s WHEN %s THEN %s END"
                .formatted(infinite(stored), standsIn(incoming), incoming, raise(stored), incoming);
    return kinds.isEmpty()
        ? checked
        : "CASE WHEN %s THEN %s ELSE %s END".formatted(same(stored, incoming), stored, checked);
  }

  /** That the stored value stays. */
  String same(String stored, String incoming) {
    List<String> ways = new ArrayList<>();
    if (kinds.contains(Kind.ZEROS)) {
      ways.add(stored + " = " + incoming);
    }
    if (kinds.contains(Kind.OFFSET)) {
      ways.add(
          (isArray()
                  ? "ARRAY(SELECT eachbatch_time AT TIME ZONE 'UTC' FROM unnest(%s) eachbatch_time) = ARRAY(SELECT unnest(%s)::timetz)"
                  : "(%s AT TIME ZONE 'UTC') = %s")
              .formatted(stored, incoming));
    }
    if (kinds.contains(Kind.BOUNDS)) {
      // A slice's lower bounds are 1.
      ways.add(
          "array_dims(%1$s) <> array_dims(%1$s[:]) AND %1$s[:]::text = %2$s::text"
              .formatted(stored, incoming));
    }
    return Conditions.any(ways);
  }

  /** That a key finds the stored one. It fails where it may mean an infinity that is stored too. */
  String finds(String stored, String incoming, String equal) {
    if (standIns.isEmpty() || isArray()) {
      return equal;
    }
    String infinity =
        "CASE %s WHEN %s THEN '-infinity' WHEN %s THEN 'infinity' END::%s"
            .formatted(
                incoming,
                Quote.text(standIns.get(0)),
                Quote.text(standIns.get(1)),
                column.type().sql());
    return "%s = ANY (ARRAY[%s, %s]) AND CASE WHEN %s THEN true ELSE %s END"
        .formatted(stored, incoming, infinity, equal, raise(stored));
  }

  /**
   * The statements that fail if those rows, with that value, may replace a lookalike in the table.
   */
  List<String> overwriteChecks(String table, String incoming, String rows) {
    String stored = "target." + Quote.name(column.name());
    String check = "SELECT %s FROM %s AS target WHERE %s AND EXISTS (SELECT%s AND %s) LIMIT 1";
    List<String> checks = new ArrayList<>();
    if (!standIns.isEmpty()) {
      checks.add(check.formatted(raise(stored), table, infinite(stored), rows, standsIn(incoming)));
    }
    Map.of(
            Kind.OFFSET,
            "%s::text ~ '[-+](?!00[,}]|00$)'",
            Kind.BOUNDS,
            "array_dims(%1$s) <> array_dims(%1$s[:])")
        .forEach(
            (kind, odd) -> {
              if (kinds.contains(kind)) {
                checks.add(
                    check.formatted(
                        raise(stored),
                        table,
                        odd.formatted(stored),
                        rows,
                        new Lookalikes(column, Set.of(kind), List.of()).same(stored, incoming)));
              }
            });
    return checks;
  }

  private String infinite(String stored) {
    return among(stored, List.of("-infinity", "infinity"));
  }

  private String standsIn(String incoming) {
    return among(incoming, standIns);
  }

  private String among(String value, List<String> texts) {
    String array = Quote.array(texts, column.type().scalar().sql());
    return isArray()
        ? "%s::%s[] && %s".formatted(value, column.type().scalar().sql(), array)
        : "%s = ANY (%s)".formatted(value, array);
  }

  private boolean isArray() {
    return column.type().element() != null;
  }

  private String raise(String stored) {
    return RaiseSql.error(
        EachBatchException.Kind.DATA,
        Quote.text("column \"" + column.name() + "\" holds "),
        stored,
        Quote.text(
            ", and the DataFrame has the value that a read gives for that, so it may mean either. Write straight from the read, with no cache or file between; or give that column as a STRING"));
  }
}
