package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.changes.ChangeScanSql;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.job.spark.TableRead;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.lake.BucketSql;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.pushdown.MappedColumn;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;

/**
 * Finds the keys that a copy has and its source has deleted. Both sides count their rows in buckets
 * of keys, and only the keys of the buckets that differ are fetched. If the key has no column to
 * make buckets of, all keys are fetched.
 */
final class GoneKeys {
  /** Below this many rows, fetching all keys is quicker than counting them. */
  private static final long FEW_ROWS = 2_000;

  /** A count takes about as many bytes as two keys, so a smaller bucket saves nothing. */
  private static final long LEAST_IN_A_BUCKET = 32;

  /** The driver holds at most this many pairs of a slice and a bucket. */
  private static final int MOST_WANTED = 1_000_000;

  private static final List<Field> COUNTS =
      List.of(Field.ofLong("slice"), Field.ofLong("bucket"), Field.ofLong("rows"));

  /** The expression for a row's bucket, in PostgreSQL's SQL and in Spark's. */
  private record Buckets(String postgres, String spark) {}

  private final MergeKey key;
  private final PlannedTable table;
  private final SliceFrames frames;
  private final CachedFrames cached;
  private final Dataset<Row> known;
  private final BatchSql keySql;
  private final List<Field> keyFields;

  /** The known keys are those of the copy and of the changed rows, so the source has no others. */
  GoneKeys(MergeKey key, SliceFrames frames, CachedFrames cached, Dataset<Row> known) {
    this.key = key;
    this.table = key.table();
    this.frames = frames;
    this.cached = cached;
    this.known = known;
    List<String> outputs = key.attributes().stream().map(MappedColumn::select).toList();
    keySql = new BatchSql(table.read().source(), null, Select.of(outputs));
    keyFields = key.attributes().stream().map(MappedColumn::field).toList();
  }

  /** Returns the deleted keys, given the number of rows in the source and the number deleted. */
  Dataset<Row> find(long rows, long gone) {
    return buckets(rows, gone).flatMap(this::inBuckets).orElseGet(this::amongAll);
  }

  /** Returns the deleted keys, having fetched every key of the source. */
  Dataset<Row> amongAll() {
    TableRead all = table.read().asking(keySql, keyFields, true);
    return missing(known, table.slices().stream().map(slice -> slice.asking(all)).toList());
  }

  /** Returns the deleted keys, unless so many buckets differ that the driver cannot hold them. */
  private Optional<Dataset<Row>> inBuckets(Buckets buckets) {
    List<TableSlice> slices = table.slices();
    TableRead read = table.read();
    List<TableSlice> counting = new ArrayList<>();
    for (TableSlice slice : slices) {
      BatchSql sql = BucketSql.counts(read.source(), counting.size(), buckets.postgres);
      counting.add(slice.asking(read.skimming(sql, COUNTS)));
    }
    Dataset<Row> counts = fetch(COUNTS, counting).toDF("slice", "bucket", "rows");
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
    Dataset<Row> differing =
        functions.broadcast(frames.spark().createDataset(numbers, Encoders.LONG()).toDF("bucket"));
    List<Row> wanted =
        counts
            .join(differing, "bucket")
            .select("slice", "bucket")
            .limit(MOST_WANTED + 1)
            .collectAsList();
    if (Math.max(numbers.size(), wanted.size()) > MOST_WANTED) {
      return Optional.empty();
    }
    Map<Integer, List<Long>> bySlice = new TreeMap<>();
    for (Row row : wanted) {
      bySlice.computeIfAbsent((int) row.getLong(0), slice -> new ArrayList<>()).add(row.getLong(1));
    }
    List<TableSlice> fetching = new ArrayList<>();
    bySlice.forEach(
        (slice, own) -> {
          BatchSql sql = ChangeScanSql.only(keySql, BucketSql.among(buckets.postgres, own));
          fetching.add(slices.get(slice).asking(read.skimming(sql, keyFields)));
        });
    Dataset<Row> suspects =
        known.join(differing, functions.expr(buckets.spark + " = bucket"), "left_semi");
    return Optional.of(missing(suspects, fetching));
  }

  private Dataset<Row> missing(Dataset<Row> suspects, List<TableSlice> slices) {
    Dataset<Row> present = fetch(keyFields, slices).toDF(key.columns());
    return suspects.na().drop().join(present, key.columns(), "left_anti").distinct();
  }

  private Dataset<Row> fetch(List<Field> fields, List<TableSlice> slices) {
    return frames.read(table.name(), Field.schema(fields), slices, cached::cache).rows();
  }

  /**
   * Chooses the buckets. Each batch sends a count for each bucket that it meets: a few if the key
   * follows the order on disk, and else all. The square root balances counts against keys.
   */
  private Optional<Buckets> buckets(long rows, long gone) {
    Optional<Integer> best =
        key.places().stream()
            .filter(key::exact)
            .filter(
                place -> column(place).type().is("int2", "int4", "int8", "uuid", "text", "varchar"))
            .max(Comparator.comparingDouble(this::distinctShare));
    if (best.isEmpty()
        || rows < FEW_ROWS
        || table.resolved().server().encoding().equals("SQL_ASCII")) {
      return Optional.empty();
    }
    Column column = column(best.get());
    String ours = SliceFrames.column(best.get());
    if (column.type().is("int2", "int4", "int8") && !table.described().scattered(column.plain())) {
      double count = Math.min(Math.sqrt((double) gone * rows), (double) rows / LEAST_IN_A_BUCKET);
      // The quartiles give the span, so that a few outlying keys do not stretch every bucket.
      String quartiles =
          "approx_percentile(cast(" + ours + " AS double), array(0.25, 0.75), 100) AS q";
      Dataset<Row> sample = known.sample(Math.min(1, (double) FEW_ROWS / rows), 1);
      double span =
          sample.selectExpr(quartiles).selectExpr("2 * (q[1] - q[0])").head().getDouble(0);
      int shift = 63 - Long.numberOfLeadingZeros(Math.max(1, (long) (span / count)));
      String spark = "shiftright(cast(%s AS bigint), %d)".formatted(ours, shift);
      return Optional.of(new Buckets(BucketSql.byRange(column.name(), shift), spark));
    }
    long batch = Math.min(rows, table.read().skimmedRows());
    if (gone * LEAST_IN_A_BUCKET > batch) {
      return Optional.empty();
    }
    long count = (long) Math.sqrt((double) gone * batch);
    String spark =
        "cast(conv(left(md5(cast(%s AS string)), 8), 16, 10) AS bigint) %% %d"
            .formatted(ours, count);
    return Optional.of(new Buckets(BucketSql.byHash(column.name(), count), spark));
  }

  private double distinctShare(int place) {
    Table.Spread spread = table.described().statistics().get(column(place).name());
    return spread == null ? 0 : spread.distinctShare();
  }

  private Column column(int place) {
    return table.columns().mapped().get(place).column();
  }
}
