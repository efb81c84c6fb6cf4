package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.function.BinaryOperator;

/**
 * The stored values of a column that Spark cannot tell from a value that it sends, since a read
 * gives both alike. A write leaves such a value as it is, or fails.
 *
 * @param losses what a read may have dropped from the values that are sent
 * @param standIns the text of what a read gives for -infinity and infinity, if it is not known
 *     whether such a value means itself or the infinity; else none
 */
public record Lookalikes(Column column, Set<Lookalikes.Loss> losses, List<String> standIns) {
  static final List<String> INFINITIES = List.of("-infinity", "infinity");

  /** A part of a stored value that a read drops. */
  public enum Loss {
    /** The zeros at the end of a numeric that has no declared scale. */
    ZEROS,
    /** The offset of a timetz. */
    OFFSET,
    /** The lower bounds of an array. */
    BOUNDS
  }

  /** Returns the value to store. A value that comes back as it was read stays as it is. */
  String assigned(String stored, String incoming) {
    String checked =
        standIns.isEmpty()
            ? incoming
            : "CASE WHEN NOT (%s AND %s) IS TRUE THEN %s WHEN %s THEN %s END"
                .formatted(
                    among(column, stored, INFINITIES),
                    standsIn(incoming),
                    incoming,
                    raise(column, stored),
                    incoming);
    return losses.isEmpty()
        ? checked
        : "CASE WHEN %s THEN %s ELSE %s END".formatted(same(stored, incoming), stored, checked);
  }

  /** Returns the condition that the incoming value is what a read gives for the stored one. */
  String same(String stored, String incoming) {
    return Conditions.any(losses.stream().map(loss -> same(loss, stored, incoming)).toList());
  }

  /**
   * Returns the condition that a key finds the stored one. It fails if the key may mean an infinity
   * that is stored.
   */
  String finds(String stored, String incoming, String equal) {
    if (standIns.isEmpty() || isArray(column)) {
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
        .formatted(stored, incoming, infinity, equal, raise(column, stored));
  }

  /** Returns the condition that a value is one of the {@link #standIns}. */
  String standsIn(String incoming) {
    return among(column, incoming, standIns);
  }

  /** Returns the lookalikes of values among which there is no stand-in. */
  Lookalikes withoutStandIns() {
    return new Lookalikes(column, losses, List.of());
  }

  /** Whether {@link #replacementChecks} has anything to check. Dropped zeros change no number. */
  boolean mayReplace() {
    return !standIns.isEmpty() || losses.stream().anyMatch(loss -> loss != Loss.ZEROS);
  }

  /**
   * Returns the statements that fail if staged rows hold a lookalike of a value that they replace.
   *
   * @param old a column of {@code table}, which need not have this column's name or type
   * @param rows the FROM and WHERE clauses of the staged rows, which have the value {@code
   *     incoming}
   */
  List<String> replacementChecks(Column old, String table, String incoming, String rows) {
    String stored = "target." + Quote.name(old.name());
    BinaryOperator<String> check =
        (odd, alike) ->
            "SELECT %s FROM %s AS target WHERE %s AND EXISTS (SELECT%s AND %s) LIMIT 1"
                .formatted(raise(old, stored), table, odd, rows, alike);
    List<String> checks = new ArrayList<>();
    if (!standIns.isEmpty() && old.type().scalar().is("date", "timestamp", "timestamptz")) {
      checks.add(check.apply(among(old, stored, INFINITIES), standsIn(incoming)));
    }
    if (losses.contains(Loss.OFFSET) && old.type().equals(column.type())) {
      checks.add(
          check.apply(
              stored + "::text ~ '[-+](?!00[,}]|00$)'", same(Loss.OFFSET, stored, incoming)));
    }
    if (losses.contains(Loss.BOUNDS) && isArray(old)) {
      checks.add(check.apply(hasOtherBounds(stored), same(Loss.BOUNDS, stored, incoming)));
    }
    return checks;
  }

  private String same(Loss loss, String stored, String incoming) {
    return switch (loss) {
      case ZEROS -> stored + " = " + incoming;
      case OFFSET ->
          isArray(column)
              ? "ARRAY(SELECT eachbatch_time AT TIME ZONE 'UTC' FROM unnest(%s) eachbatch_time) = ARRAY(SELECT unnest(%s)::timetz)"
                  .formatted(stored, incoming)
              : "(%s AT TIME ZONE 'UTC') = %s".formatted(stored, incoming);
      case BOUNDS ->
          "%s AND %s[:]::text = %s::text".formatted(hasOtherBounds(stored), stored, incoming);
    };
  }

  /** The lower bounds of a slice are always 1. */
  private static String hasOtherBounds(String array) {
    return "array_dims(%1$s) <> array_dims(%1$s[:])".formatted(array);
  }

  private static String among(Column column, String value, List<String> texts) {
    String type = column.type().scalar().sql();
    return isArray(column)
        ? "%s::%s[] && %s".formatted(value, type, Quote.array(texts, type))
        : "%s = ANY (%s)".formatted(value, Quote.array(texts, type));
  }

  private static boolean isArray(Column column) {
    return column.type().element() != null;
  }

  private static String raise(Column column, String stored) {
    return RaiseSql.error(
        EachBatchException.Kind.DATA,
        Quote.text("column \"" + column.name() + "\" holds "),
        stored,
        Quote.text(
            ", and the DataFrame has the value that a read gives for that, so it may mean either. Write straight from the read, with no cache or file between; or give that column as a STRING"));
  }
}
