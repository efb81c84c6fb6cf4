package dev.eachbatch.internal.spark.scan;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.postgres.Fetcher;
import dev.eachbatch.internal.types.Field;
import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.jspecify.annotations.Nullable;

/** Hands Spark the chunks of each batch. */
final class Reader implements PartitionReader<ColumnarBatch> {
  private final Fetcher fetcher;
  private final boolean readsAhead;
  private Chunks chunks;
  private @Nullable ReadAhead ahead;
  private @Nullable ColumnarBatch current;

  /**
   * It reads ahead only once a batch is used up: a query that wants a few rows then costs no second
   * one.
   */
  Reader(Fetcher fetcher, List<Field> fields, boolean readsAhead) {
    this.fetcher = fetcher;
    this.readsAhead = readsAhead;
    this.chunks = Chunks.of(fields);
  }

  @Override
  public boolean next() {
    current = null;
    while (!chunks.hasNext()) {
      if (!refill()) {
        return false;
      }
    }
    current = chunks.next();
    return true;
  }

  @Override
  public ColumnarBatch get() {
    return requireNonNull(current);
  }

  @Override
  public CustomTaskMetric[] currentMetricsValues() {
    return Metrics.ofTask(fetcher);
  }

  @Override
  public void close() {
    if (ahead == null) {
      fetcher.close();
    } else {
      ahead.close();
    }
  }

  private boolean refill() {
    if (ahead == null && readsAhead && fetcher.batches() > 0 && fetcher.hasSeveralMore()) {
      ahead = new ReadAhead(fetcher, chunks.spare()).start();
    }
    if (ahead == null) {
      return fetcher.fetch(chunks.clear(), () -> false);
    }
    Optional<Chunks> next = ahead.exchange(chunks);
    chunks = next.orElse(chunks);
    return next.isPresent();
  }
}
