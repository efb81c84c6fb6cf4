package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.spark.ChangeScan;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.Worker;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * A change scan that may collect the slice's keys too, which spares a merge a second scan.
 *
 * @param key the SQL of an integer key; null if no keys are wanted
 * @param share the slice's share of its table
 */
record KeyedScan(ChangeScan scan, @Nullable String key, double share)
    implements SliceTask<KeyedScan.Result> {
  private static final StructType INTEGER = new StructType().add("key", DataTypes.LongType);

  /** The keys are a packed {@link KeySet}; empty if none was wanted, or it is too large. */
  @SuppressWarnings("ArrayRecordComponent") // Results are never compared.
  record Result(ChangeScan.Counts counts, byte[] keys) {}

  @Override
  public Amount size() {
    return scan.size();
  }

  @Override
  public Result run(Worker worker) {
    if (key == null) {
      return new Result(scan.run(worker), new byte[0]);
    }
    KeySet keys = new KeySet(INTEGER);
    ChangeScan.Counts counts = scan.run(worker, key, keys::addAll);
    return new Result(counts, keys.isTooLarge(counts.rows(), share) ? new byte[0] : keys.pack());
  }
}
