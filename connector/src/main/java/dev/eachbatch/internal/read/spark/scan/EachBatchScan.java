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

/**
 * A scan with its pushdown settled. It queries PostgreSQL only when Spark asks its {@link
 * ScanBatch} for partitions, so explain() is free.
 */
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

  /** The guards of the columns that a write is about to store, by position. */
  final Map<Integer, ReadGuard> guards = new ConcurrentHashMap<>();

  /**
   * The runtime filter for the next {@link #toBatch}. Several plan nodes may share this scan, on
   * several threads. Each offers its filter and then asks for a batch, which alone gets the filter.
   */
  @SuppressWarnings("ThreadLocalUsage") // Each scan needs its own, and toBatch clears it.
  private final ThreadLocal<List<Predicate>> offered = ThreadLocal.withInitial(List::of);

  final AtomicLong planningMillis = new AtomicLong();

  EachBatchScan(
      SparkSession spark, ScanRequests read, String pushdown, String table, StreamFactory streams) {
    this.streams = streams;
    Options options = read.target().options();
    this.context = spark.sparkContext();
    this.read = read;
    this.pushdown = pushdown;
    this.claim =
        read.target().opensSnapshot()
            ? Optional.of(
                new SnapshotClaim(
                    ActionSnapshots.tag(context, options),
                    table,
                    options.get(Option.SNAPSHOT),
                    read.requests().size()))
            : Optional.empty();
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

    // A micro-batch cannot fall back to one statement for the whole table. So it claims a shared
    // snapshot for several statements, and fails on a standby that has none.
    SnapshotClaim each =
        claim
            .map(own -> new SnapshotClaim(own.tag(), own.table(), own.scan(), true, 2))
            .orElse(null);
    ReaderFactory readers = new ReaderFactory(read.fields(), context.applicationId(), each, false);
    return streams.create(read.requests().get(0), readers, context);
  }

  /** Without this answer, Spark would plan the partitions just to ask each of them. */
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
