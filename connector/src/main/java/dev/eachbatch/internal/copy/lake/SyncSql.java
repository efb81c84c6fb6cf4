package dev.eachbatch.internal.copy.lake;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.postgres.sql.Source;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** What a sync asks of the batches of a table, by pages and under a snapshot. */
public final class SyncSql {
  /** The length of a row's place, as {@link #survey} sends it. */
  private static final int PLACE_BYTES = 6;

  private SyncSql() {}

  /** Whether a row was written since, or has a value in a column that the copy lacks. */
  public static String changed(long horizon, List<String> addedColumns) {
    return SinceSql.written("xmin", horizon)
        + addedColumns.stream()
            .map(name -> " OR num_nonnulls(" + Quote.name(name) + ") > 0")
            .collect(joining());
  }

  /** For each batch: its rows, how many meet the condition, and their places if they are few. */
  public static BatchSql survey(Source source, String condition, long mostPlaces) {
    String places =
        "coalesce(string_agg(tidsend(ctid), '') FILTER (WHERE %s), '')".formatted(condition);
    String count = "(length(%s) / %d)::int8".formatted(places, PLACE_BYTES);
    return new BatchSql(
        source.withXmin(),
        null,
        Select.of(
            List.of(
                "count(*)",
                count,
                "CASE WHEN %s <= %d THEN %s ELSE '' END".formatted(count, mostPlaces, places))));
  }

  /** A condition for the rows at those places. */
  public static String at(byte[] places) {
    StringJoiner list = new StringJoiner(",", "ctid = ANY ('{", "}'::tid[])");
    for (ByteBuffer each = ByteBuffer.wrap(places); each.hasRemaining(); ) {
      list.add(
          "\"(" + Integer.toUnsignedString(each.getInt()) + "," + (int) each.getChar() + ")\"");
    }
    return list.toString();
  }

  /**
   * Only the rows that meet a condition. It is tested in the scan, before their values are taken
   * apart.
   */
  public static BatchSql only(BatchSql sql, String condition) {
    return new BatchSql(
        sql.source().narrowed(List.of(), List.of("(" + condition + ")")), null, sql.select());
  }

  /** The bucket of an integer, which it shares with its neighbours. */
  public static String nearBucket(String column, int shift) {
    return "(%s::int8 >> %d)".formatted(Quote.name(column), shift);
  }

  /** The bucket of a value, among that many, by its text. */
  public static String hashBucket(String column, long buckets) {
    return "(('x' || left(md5(convert_to(format('%%s', %s), 'UTF8')), 8))::bit(32)::int8 %% %d)"
        .formatted(Quote.name(column), buckets);
  }

  /** For each batch: a number of the caller's, each bucket that it has rows in, and how many. */
  public static BatchSql buckets(Source source, int number, String bucket) {
    return new BatchSql(
        source.withXmin(),
        null,
        new Select(List.of(number + "::int8", bucket, "count(*)"), List.of(), 2, Map.of(), false));
  }

  public static String among(String bucket, List<Long> buckets) {
    return buckets.stream()
        .map(Object::toString)
        .collect(joining(",", bucket + " = ANY ('{", "}'::int8[])"));
  }
}
