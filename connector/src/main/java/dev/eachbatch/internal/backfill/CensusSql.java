package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * Sums the hashes of a range's keys, in buckets. A row's identity is the part of its key that stays
 * when an update moves it to another partition, and it decides the row's bucket.
 *
 * @param identity the places of those columns in the key
 * @param newest the highest value of the first of them that is counted, if there is a limit
 */
record CensusSql(Source source, Key key, List<Integer> identity, Optional<Long> newest) {
  static final int BUCKETS = 256;
  private static final long SAMPLED_PAGES = 64;

  /**
   * Returns, for each bucket, the sum of the identities, that of the whole keys, and the highest
   * integer that begins an identity.
   */
  String sums(Range.Keys range) {
    boolean counts = key.columns().get(identity.get(0)).type().is("int2", "int4", "int8");
    return "SELECT hash & %d AS bucket, sum((hash >> 32)::int4) AS identities, sum(hashtext(ROW(%s)::text COLLATE \"C\")) AS keys, %s AS newest FROM %s GROUP BY 1"
        .formatted(
            BUCKETS - 1,
            names(IntStream.range(0, key.columns().size()).boxed().toList()),
            counts ? "max(k" + identity.get(0) + ")" : "NULL",
            hashed(new WalkSql(source, key).rows(range, BatchSql.NO_LIMIT, "")));
  }

  /** Returns a row if one in these buckets passes the filters. */
  String wanted(Range.Keys range, List<Integer> buckets) {
    String rows =
        new BatchSql(source, key, Select.of(List.of(KeySql.select(key.columns()))))
            .query(range, BatchSql.NO_LIMIT);
    return "SELECT FROM %s WHERE hash & %d = ANY (%s) LIMIT 1"
        .formatted(hashed(rows), BUCKETS - 1, Quote.array(buckets, "int8"));
  }

  /** Returns a row if the first pages of all these leaves have an identity in common. */
  String shared(List<Leaf> leaves) {
    BatchSql identities =
        new BatchSql(
            source.unfiltered(),
            null,
            Select.of(
                List.of(
                    identity.stream()
                        .map(place -> key.columns().get(place).sql())
                        .collect(joining(", ", "ROW(", ")::text")))));
    return leaves.stream()
        .map(
            leaf ->
                "("
                    + identities.query(new Range.Pages(leaf, 0, SAMPLED_PAGES), BatchSql.NO_LIMIT)
                    + ")")
        .collect(joining(" INTERSECT ", "", " LIMIT 1"));
  }

  private String hashed(String rows) {
    return "(SELECT *, hashtextextended(ROW(%s)::text COLLATE \"C\", 0) AS hash FROM (%s OFFSET 0) keys%s OFFSET 0) hashed"
        .formatted(
            names(identity),
            "SELECT * FROM (" + rows + ") pieces",
            newest.map(most -> " WHERE k" + identity.get(0) + " <= " + most).orElse(""));
  }

  private static String names(List<Integer> places) {
    return places.stream().map(place -> "k" + place).collect(joining(", "));
  }
}
