package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.read.Planner;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadRequest;
import dev.eachbatch.internal.read.spark.reader.ReadTask;
import dev.eachbatch.internal.read.spark.reader.ReaderFactory;
import dev.eachbatch.internal.snapshot.spark.SnapshotClaim;
import dev.eachbatch.internal.spark.compat.Cancellation;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A scan with one plan node's runtime filter, if any. It is planned once, on demand. */
final class ScanBatch implements Batch {
  private static final Logger LOG = LoggerFactory.getLogger(ScanBatch.class);

  private final EachBatchScan scan;
  private final ScanRequests read;
  private final List<Predicate> runtimeFilter;
  private @Nullable List<ReadTask> tasks;

  ScanBatch(EachBatchScan scan, List<Predicate> runtimeFilter) {
    this.scan = scan;
    this.read = scan.read;
    this.runtimeFilter = runtimeFilter;
  }

  @Override
  public synchronized InputPartition[] planInputPartitions() {
    if (tasks == null) {
      long start = System.nanoTime();
      tasks = plan();
      scan.planningMillis.set(TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start));
    }
    return tasks.toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new ReaderFactory(
        read.guarded(scan.guards), scan.context.applicationId(), scan.claim().orElse(null), false);
  }

  /** Spark compares plan nodes by their batches. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ScanBatch that
        && read.same(that.read)
        && scan.pushdown.equals(that.scan.pushdown)
        && scan.claim().map(SnapshotClaim::tag).equals(that.scan.claim().map(SnapshotClaim::tag))
        && runtimeFilter.equals(that.runtimeFilter);
  }

  @Override
  public int hashCode() {
    return Objects.hash(read.target().table().name(), scan.pushdown);
  }

  private List<ReadTask> plan() {
    List<ReadTask> all = new ArrayList<>();
    try (Cancellation cancelled =
            Cancellation.of(scan.context, "plan of " + read.target().table().name());
        Session session =
            Sessions.of(read.target().options(), scan.context.applicationId())
                .underGivenSnapshot()
                .open("plan", cancelled)) {
      for (ReadRequest request : read.requests()) {
        ReadPlan planned = plan(session, request);
        planned.advice().forEach(LOG::warn);
        all.addAll(ReadTask.all(planned));
      }
    }
    return all;
  }

  private ReadPlan plan(Session session, ReadRequest request) {
    int parallelism = scan.context.defaultParallelism();
    Planner planner = new Planner(session, request, parallelism);
    Optional<Planner> fallback =
        read.fallback().map(other -> new Planner(session, other, parallelism));
    if (fallback.isPresent()) {
      return planner.planOneStatement().orElseGet(fallback.get()::plan);
    }
    return new RuntimeFilters(read).plan(planner, runtimeFilter).orElseGet(planner::plan);
  }
}
