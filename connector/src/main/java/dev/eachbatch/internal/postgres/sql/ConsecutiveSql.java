package dev.eachbatch.internal.postgres.sql;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Ordering;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.List;
import java.util.Optional;

/**
 * Computes boundaries without a walk, where a unique integer key has hardly any gaps. N consecutive
 * numbers are at most N rows, so a wrong guess only makes a batch short.
 */
public record ConsecutiveSql(Key key) {
  /** The share of a batch's numbers that must have been rows, for guessing to go on. */
  public static final double FILLED = 0.9;

  /**
   * Returns a query for every {@code rows}th number in the range, up to {@code count} of them. The
   * query gives none if the batch {@code seen} had too many gaps. Returns empty for any other kind
   * of key.
   */
  public Optional<String> boundaries(
      Range.Keys seen, long seenRows, Range.Keys range, long rows, int count) {
    if (!counts()
        || !isNumber(seen.from())
        || !isNumber(seen.to())
        || !isNumber(range.from())
        || !(isNumber(range.to()) || range.to().equals(RangeEnd.OPEN))) {
      return Optional.empty();
    }
    long largest = key.first().type().is("int4") ? Integer.MAX_VALUE : Long.MAX_VALUE;
    return Optional.of(
        """
        SELECT n FROM (SELECT %s + step::numeric * %d AS n FROM generate_series(1, %d) step) numbers \
        WHERE n %s AND (%s - %s) * %s <= %d ORDER BY n"""
            .formatted(
                number(range.from()),
                rows,
                count,
                isNumber(range.to()) ? "< " + number(range.to()) : "<= " + largest,
                number(seen.to()),
                number(seen.from()),
                FILLED,
                seenRows));
  }

  /**
   * Limits a query's guessed boundaries to those before the first that has no key soon after it, as
   * in a gap or past the end.
   */
  public static String whileFilled(WalkSql walk, String boundaries, long rows) {
    KeyColumn column = walk.key().first();
    String soon =
        "least(eachbatch_n + %d, %d)::int8".formatted((long) (rows * (1 - FILLED)), Long.MAX_VALUE);
    String next =
        walk.scan(
            List.of(
                KeySql.compare(column, Op.GE, "eachbatch_n::int8"),
                KeySql.compare(column, Op.LE, soon)),
            List.of(),
            "");
    return """
        SELECT eachbatch_n FROM (
          SELECT eachbatch_n, bool_and((%s LIMIT 1) IS NOT NULL) OVER (ORDER BY eachbatch_n) AS filled
          FROM (%s) guessed (eachbatch_n)) probed
        WHERE filled ORDER BY 1"""
        .formatted(next, boundaries);
  }

  /** Whether the key is one unique, ascending integer column. */
  public boolean counts() {
    KeyColumn column = key.first();
    return key.unique()
        && key.columns().size() == 1
        && column.type().is("int4", "int8")
        && column.ordering().has(Ordering.Trait.DEFAULT)
        && !column.descending()
        && !column.nullable();
  }

  private static boolean isNumber(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary && !boundary.after();
  }

  /** Returns a boundary as a numeric literal, so that sums with it do not overflow. */
  private static String number(RangeEnd edge) {
    return Quote.text(requireNonNull(((RangeEnd.Boundary) edge).values().get(0))) + "::numeric";
  }
}
