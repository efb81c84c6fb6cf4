package dev.eachbatch.internal.copy.changes;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.postgres.sql.Source;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.StringJoiner;

/** The statements that count and fetch a batch's changed rows, by pages and under a snapshot. */
public final class ChangeScanSql {
  public static final int CTID_BYTES = 6;

  /**
   * Keys are sent in pieces of this size. The JVM would put one large value straight into its old
   * generation, and keep marking the heap.
   */
  private static final int PIECE_BYTES = 32 << 10;

  private ChangeScanSql() {}

  /**
   * Returns the condition for a row that transaction {@code horizon} or a later one wrote. As an
   * oid, the negative age of a long-frozen row is a great one. The subquery is evaluated only once.
   */
  public static String written(long horizon) {
    return "age(xmin)::oid <= (SELECT %s::oid)".formatted(SinceSql.age(horizon));
  }

  /** Widens a condition to the rows that have a value in one of these columns. */
  public static String orHasValue(String condition, List<String> columns) {
    return condition
        + columns.stream()
            .map(name -> " OR num_nonnulls(" + Quote.name(name) + ") > 0")
            .collect(joining());
  }

  /**
   * Counts a batch's rows, and either counts those that meet a condition or sends their ctids.
   * Given an integer column, it sends all its values too, in rows that have NULL for what they
   * lack. The condition stands only once: PostgreSQL does not merge equal aggregates that have a
   * subquery, and would test each row again.
   */
  public static BatchSql scan(
      Source source, String condition, boolean withCtids, Optional<String> key) {
    String count = withCtids ? "0::int8" : "count(*) FILTER (WHERE %s)".formatted(condition);
    String ctids =
        withCtids
            ? "coalesce(string_agg(tidsend(ctid), '') FILTER (WHERE %s), '')".formatted(condition)
            : "''::bytea";
    List<String> outputs = new ArrayList<>(List.of("count(*)", count, ctids));
    if (key.isPresent()) {
      String all = "string_agg(int8send(%s), '')".formatted(key.get());
      outputs.replaceAll("unnest(ARRAY[%s])"::formatted);
      outputs.add(
          "substr(%1$s, generate_series(1, length(%1$s), %2$d), %2$d)".formatted(all, PIECE_BYTES));
    } else {
      outputs.add("NULL::bytea");
    }
    return new BatchSql(source.withXmin(outputs), null, Select.of(outputs));
  }

  /** Returns the condition for the rows at the ctids that {@link #scan} has sent. */
  public static String at(byte[] ctids) {
    StringJoiner list = new StringJoiner(",", "ctid = ANY ('{", "}'::tid[])");
    for (ByteBuffer each = ByteBuffer.wrap(ctids); each.hasRemaining(); ) {
      list.add(
          "\"(" + Integer.toUnsignedString(each.getInt()) + "," + (int) each.getChar() + ")\"");
    }
    return list.toString();
  }

  /** Narrows a statement by a condition that the scan tests, before any value is computed. */
  public static BatchSql only(BatchSql sql, String condition) {
    return new BatchSql(
        sql.source().narrowed(List.of(), List.of("(" + condition + ")")), null, sql.select());
  }
}
