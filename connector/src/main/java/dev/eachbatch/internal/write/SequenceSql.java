package dev.eachbatch.internal.write;

import dev.eachbatch.internal.write.staging.AcceptedRows;
import dev.eachbatch.internal.write.staging.StagingTable;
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
   * A sequence is moved by up to this many calls of nextval, and only further by setval. A setval
   * would go back if the application had drawn as many numbers since we looked at the sequence.
   */
  private static final int MOST_DRAWN = 10_000;

  /** Returns a number that the sequence is always past. */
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

  public List<String> past(AcceptedRows staged) {
    return past(
        "(SELECT %1$s(%2$s::numeric)%3$s AND %2$s::numeric %4$s %5$d)"
            .formatted(
                increment > 0 ? "max" : "min",
                StagingTable.column(column),
                staged.from(),
                increment > 0 ? "<=" : ">=",
                limit));
  }

  /**
   * The advisory lock keeps two tasks from undoing each other's move. A sequence that was never
   * used has no last value, so one is drawn.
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
