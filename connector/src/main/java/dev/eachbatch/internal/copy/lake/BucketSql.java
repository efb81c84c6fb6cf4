package dev.eachbatch.internal.copy.lake;

import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.List;
import java.util.Map;

/** The statements that count a table's rows in buckets of one key column, to find deleted keys. */
public final class BucketSql {
  private BucketSql() {}

  /** Returns the bucket of an integer, which it shares with its neighbours. */
  public static String byRange(String column, int shift) {
    return "(%s::int8 >> %d)".formatted(Quote.name(column), shift);
  }

  /** Returns the bucket of a value by the MD5 of its text, which Spark can compute too. */
  public static String byHash(String column, long buckets) {
    return "(('x' || left(md5(convert_to(format('%%s', %s), 'UTF8')), 8))::bit(32)::int8 %% %d)"
        .formatted(Quote.name(column), buckets);
  }

  /** Returns the slice's number, the bucket and a count for each bucket that has rows. */
  public static BatchSql counts(Source source, int slice, String bucket) {
    List<String> outputs = List.of(slice + "::int8", bucket, "count(*)");
    return new BatchSql(
        source.withXmin(), null, new Select(outputs, List.of(), 2, Map.of(), false));
  }

  public static String among(String bucket, List<Long> buckets) {
    return bucket + " = ANY (" + Quote.array(buckets, "int8") + ")";
  }
}
