package dev.eachbatch.internal.copy.lake.spark;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableRead;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.SyncSql;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;

/**
 * Finds the keys that a copy has and its source has not. Both sides count their rows in buckets of
 * keys, and only the keys of the buckets that differ are fetched. With no such buckets to be had,
 * all keys are.
 */
final class GoneKeys {
  /** So few keys are quicker to fetch than to count. */
  private static final long FEW_ROWS = 2_000;

  /** A count is as long as about two keys, so a smaller bucket saves nothing. */
  private static final long LEAST_IN_A_BUCKET = 32;

  /** The pairs of a share and a bucket that the driver may hold. */
  private static final int MOST_WANTED = 1_000_000;

  private static final List<Field> COUNTS =
      List.of(Field.ofLong("share"), Field.ofLong("bucket"), Field.ofLong("rows"));

  /** The number of a row's bucket, in the SQL of each side. */
  private record Buckets(String postgres, String spark) {}

  private final MergeKey key;
  private final PlannedTable table;
  private final Readers readers;
  private final CachedFrames kept;
  private final Dataset<Row> known;

  /** The known keys are those of the copy and of the new rows, so the source has no others. */
  GoneKeys(MergeKey key, Readers readers, CachedFrames kept, Dataset<Row> known) {
    this.key = key;
    this.table = key.table();
    this.readers = readers;
    this.kept = kept;
    this.known = known;
  }

  /** Where the source has that many rows, and that many have gone. */
  Dataset<Row> find(long rows, long gone) {
    return buckets(rows, gone).flatMap(this::inBuckets).orElseGet(this::amongAll);
  }

  Dataset<Row> amongAll() {
    return missing(
        known, table.shares().stream().map(share -> share.asking(keys(Optional.empty()))).toList());
  }

  private Optional<Dataset<Row>> inBuckets(Buckets buckets) {
    List<TableSlice> shares = table.shares();
    TableRead read = table.read();
    List<TableSlice> counting =
        IntStream.range(0, shares.size())
            .mapToObj(
                i ->
                    shares
                        .get(i)
                        .asking(
                            read.skimming(
                                SyncSql.buckets(read.source(), i, buckets.postgres), COUNTS)))
            .toList();
    Dataset<Row> counts =
        readers
            .read(table.name(), Field.schema(COUNTS), counting, kept::keep)
            .rows()
            .toDF("share", "bucket", "rows");
    List<Long> numbers =
        counts
            .selectExpr("bucket", "rows")
            .union(known.selectExpr(buckets.spark, "-1L"))
            .groupBy("bucket")
            .agg(functions.expr("sum(rows) AS balance"))
            .where("balance <> 0")
            .select("bucket")
            .limit(MOST_WANTED + 1)
            .as(Encoders.LONG())
            .collectAsList();
    Dataset<Row> differing = readers.spark().createDataset(numbers, Encoders.LONG()).toDF("bucket");
    List<Row> wanted =
        counts
            .join(functions.broadcast(differing), "bucket")
            .select("share", "bucket")
            .limit(MOST_WANTED + 1)
            .collectAsList();
    if (Math.max(numbers.size(), wanted.size()) > MOST_WANTED) {
      return Optional.empty();
    }
    List<TableSlice> concerned = new ArrayList<>();
    wanted.stream()
        .collect(
            groupingBy(
                row -> (int) row.getLong(0),
                TreeMap::new,
                Collectors.mapping(row -> row.getLong(1), Collectors.toList())))
        .forEach(
            (share, own) ->
                concerned.add(
                    shares
                        .get(share)
                        .asking(keys(Optional.of(SyncSql.among(buckets.postgres, own))))));
    return Optional.of(
        missing(
            known.join(
                functions.broadcast(differing),
                functions.expr(buckets.spark + " = bucket"),
                "left_semi"),
            concerned));
  }

  private Dataset<Row> missing(Dataset<Row> suspects, List<TableSlice> shares) {
    Dataset<Row> present =
        readers.read(table.name(), keys(Optional.empty()).schema(), shares, kept::keep).rows();
    return suspects
        .na()
        .drop()
        .join(present.toDF(key.columns()), key.columns(), "left_anti")
        .distinct();
  }

  private TableRead keys(Optional<String> condition) {
    BatchSql sql =
        new BatchSql(
            table.read().source(),
            null,
            Select.of(key.attributes().stream().map(MappedColumn::select).toList()));
    List<Field> fields = key.attributes().stream().map(MappedColumn::field).toList();
    return condition
        .map(only -> table.read().skimming(SyncSql.only(sql, only), fields))
        .orElseGet(() -> table.read().asking(sql, fields, true));
  }

  /**
   * Each batch sends a count for each bucket that it meets: a few if the key follows the order on
   * disk, and else all. The square root makes the counts about as long as the keys.
   */
  private Optional<Buckets> buckets(long rows, long gone) {
    Table described = table.target().table();
    Optional<Integer> best =
        key.places().stream()
            .filter(
                place ->
                    key.exact(place)
                        && column(place)
                            .type()
                            .is("int2", "int4", "int8", "uuid", "text", "varchar"))
            .max(
                Comparator.comparingDouble(
                    place ->
                        Optional.ofNullable(described.statistics().get(column(place).name()))
                            .map(Table.Spread::distinctShare)
                            .orElse(0.0)));
    if (best.isEmpty()
        || rows < FEW_ROWS
        || table.target().server().encoding().equals("SQL_ASCII")) {
      return Optional.empty();
    }
    Column column = column(best.get());
    String ours = SparkSql.column(best.get());
    if (column.type().is("int2", "int4", "int8") && !described.scattered(column.plain())) {
      double count = Math.min(Math.sqrt((double) gone * rows), (double) rows / LEAST_IN_A_BUCKET);
      // A few keys far from the others must not stretch every bucket.
      Row span =
          known
              .sample(Math.min(1, (double) FEW_ROWS / rows), 1)
              .selectExpr(
                  "approx_percentile(cast(%s AS double), array(0.25, 0.75), 100) AS q"
                      .formatted(ours))
              .selectExpr("2 * (q[1] - q[0])")
              .head();
      int shift = 63 - Long.numberOfLeadingZeros(Math.max(1, (long) (span.getDouble(0) / count)));
      return Optional.of(
          new Buckets(
              SyncSql.nearBucket(column.name(), shift),
              "shiftright(cast(%s AS bigint), %d)".formatted(ours, shift)));
    }
    long batch = Math.min(rows, table.read().skimmedRows());
    long count = (long) Math.sqrt((double) gone * batch);
    return Optional.of(
            new Buckets(
                SyncSql.hashBucket(column.name(), count),
                "cast(conv(left(md5(cast(%s AS string)), 8), 16, 10) AS bigint) %% %d"
                    .formatted(ours, count)))
        .filter(unused -> gone * LEAST_IN_A_BUCKET <= batch);
  }

  private Column column(int place) {
    return table.attributes().get(place).column();
  }
}
