package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.spark.reader.Metrics;
import dev.eachbatch.internal.read.spark.reader.ReaderFactory;
import dev.eachbatch.internal.snapshot.spark.ActionSnapshots;
import dev.eachbatch.internal.snapshot.spark.SnapshotClaim;
import dev.eachbatch.internal.spark.compat.Lineage;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.SupportsRuntimeV2Filtering;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** A scan. Nothing is walked until Spark asks for its partitions, so explain() is free. */
final class EachBatchScan
    implements Scan,
        SupportsReportStatistics,
        SupportsRuntimeV2Filtering,
        SnapshotClaim.Bearer,
        Lineage.Guardable {

  final SparkContext context;
  final ScanRequests read;
  final String pushdown;

  private final Optional<SnapshotClaim> claim;
  private final ScanBatch unfiltered;
  private final StreamFactory streams;

  /** By position, for the columns that a write is about to store. */
  final Map<Integer, ReadGuard> guards = new ConcurrentHashMap<>();

  /**
   * Several plan nodes may hold this scan, on several threads. Each gives its runtime filter and
   * then asks for a batch, which alone has that filter.
   */
  @SuppressWarnings("ThreadLocalUsage") // It belongs to one scan, and is removed when it is used.
  private final ThreadLocal<List<Predicate>> offered = ThreadLocal.withInitial(List::of);

  final AtomicLong planningMillis = new AtomicLong();

  EachBatchScan(
      SparkSession spark, ScanRequests read, String pushdown, String table, StreamFactory streams) {
    this.streams = streams;
    Options options = read.target().options();
    this.context = spark.sparkContext();
    this.read = read;
    this.pushdown = pushdown;
    boolean shared = options.get(Option.SNAPSHOT);
    this.claim =
        Optional.of(options)
            .filter(unused -> read.target().opensSnapshot())
            .map(given -> ActionSnapshots.tag(context, given))
            .map(tag -> new SnapshotClaim(tag, table, shared, read.requests().size()));
    this.unfiltered = new ScanBatch(this, List.of());
  }

  @Override
  public Optional<SnapshotClaim> claim() {
    return claim;
  }

  @Override
  public void guard(int position, ReadGuard guard) {
    guards.put(position, guard);
  }

  @Override
  public boolean givesRows() {
    return read.requests().get(0).select().groups() == Select.ROWS;
  }

  @Override
  public boolean readsInJvmZone(int position) {
    return read.readsInJvmZone(position);
  }

  @Override
  public Optional<Integer> sampledPlaces(int position) {
    return read.sampledPlaces(position);
  }

  @Override
  public StructType readSchema() {
    return Field.schema(read.fields());
  }

  @Override
  public String description() {
    AccessPath path = read.path();
    return "eachbatch key: %s, strategy: %s%s, %s"
        .formatted(
            path.key().map(key -> "(" + key + ")").orElse("none"),
            path.strategy(),
            path.source().distinct() ? " (skip scan)" : "",
            pushdown);
  }

  @Override
  public Batch toBatch() {
    List<Predicate> filter = offered.get();
    offered.remove();
    return filter.isEmpty() ? unfiltered : new ScanBatch(this, filter);
  }

  @Override
  public MicroBatchStream toMicroBatchStream(String checkpointLocation) {

    // A micro-batch that goes from partition to partition needs a snapshot, as a read does. One
    // statement for the whole table cannot take its place, so it fails where a standby has none.
    SnapshotClaim each =
        claim
            .map(own -> new SnapshotClaim(own.tag(), own.table(), own.scan(), true, 2))
            .orElse(null);
    return streams.create(
        read.requests().get(0),
        readSchema(),
        primary -> new ReaderFactory(read.fields(), context.applicationId(), each, primary),
        context);
  }

  /** Otherwise Spark plans the partitions just to ask each of them. */
  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return ColumnarSupportMode.SUPPORTED;
  }

  @Override
  public NamedReference[] filterAttributes() {
    return new RuntimeFilters(read).columns();
  }

  @Override
  public void filter(Predicate[] predicates) {
    offered.set(List.of(predicates));
  }

  @Override
  public CustomMetric[] supportedCustomMetrics() {
    return Metrics.all();
  }

  @Override
  public CustomTaskMetric[] reportDriverMetrics() {
    return Metrics.ofDriver(planningMillis.get());
  }

  @Override
  public Statistics estimateStatistics() {
    return Estimate.of(read);
  }

  /** Equal scans let Spark read once for both sides of a self-join. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof EachBatchScan that && unfiltered.equals(that.unfiltered);
  }

  @Override
  public int hashCode() {
    return unfiltered.hashCode();
  }
}
