package dev.eachbatch.internal.write;

import java.io.Serializable;
import java.util.List;
import java.util.OptionalLong;
import java.util.stream.LongStream;

/**
 * Moves the sequence of a serial or identity column past the numbers that a write has stored.
 *
 * @param column the column's place among those that are written
 * @param limit the last number that the sequence is moved to
 */
public record SequenceSql(int column, long oid, long increment, long cache, long limit)
    implements Serializable {
  /**
   * Up to so many numbers are drawn one by one. A setval could go back, had the application drawn
   * as many between our look at the sequence and that call.
   */
  private static final int MOST_DRAWN = 10_000;

  /** A number that the sequence is always past. */
  public long beginning() {
    return increment > 0 ? Long.MIN_VALUE : Long.MAX_VALUE;
  }

  List<String> past(LongStream numbers) {
    OptionalLong furthest =
        increment > 0
            ? numbers.filter(number -> number <= limit).max()
            : numbers.filter(number -> number >= limit).min();
    return past("(" + furthest.orElse(beginning()) + ")");
  }

  List<String> past(StagingSql.Accepted staged) {
    return past(
        "(SELECT %1$s(c%2$d::numeric)%3$s AND c%2$d::numeric %4$s %5$d)"
            .formatted(
                increment > 0 ? "max" : "min",
                column,
                staged.rows(),
                increment > 0 ? "<=" : ">=",
                limit));
  }

  /**
   * The lock keeps two of our tasks from undoing each other's move. One that was never used has no
   * last value.
   */
  private List<String> past(String number) {
    String behind =
        """
        FROM (SELECT last, ceil((%1$s::numeric - last) / %3$d) AS steps
          FROM coalesce(pg_sequence_last_value('%2$d'), nextval('%2$d')) last OFFSET 0) behind
        WHERE steps > 0 AND steps <= (%4$d::numeric - last) / %3$d"""
            .formatted(number, oid, increment, limit);
    return List.of(
        "SELECT pg_advisory_xact_lock('pg_class'::regclass::int4, %d) %s"
            .formatted((int) oid, behind),
        "SELECT CASE WHEN steps > %d THEN setval('%2$d', (last + steps * %3$d)::int8) ELSE (SELECT max(nextval('%2$d')) FROM generate_series(1, steps::int + %4$d)) END %5$s"
            .formatted(MOST_DRAWN, oid, increment, cache - 1, behind));
  }
}
