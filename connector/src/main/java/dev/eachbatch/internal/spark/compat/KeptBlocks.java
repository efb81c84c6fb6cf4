package dev.eachbatch.internal.spark.compat;

import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.RDDBlockId;

/** Inspects and discards Spark's cached partitions and shuffle output, on the driver. */
public final class KeptBlocks {
  private final SparkEnv spark = SparkEnv.get();

  public int cached(int rdd, int partitions) {
    return blocks(rdd, partitions).size();
  }

  /**
   * Removes each block, since unpersisting the RDD would wait for tasks that are waiting for us.
   */
  public void uncache(int rdd, int partitions) {
    blocks(rdd, partitions).forEach(spark.blockManager().master()::removeBlock);
  }

  public void discardShuffle(int id) {
    ((MapOutputTrackerMaster) spark.mapOutputTracker()).unregisterAllMapAndMergeOutput(id);
  }

  private List<RDDBlockId> blocks(int rdd, int partitions) {
    return IntStream.range(0, partitions)
        .mapToObj(i -> new RDDBlockId(rdd, i))
        .filter(spark.blockManager().master()::contains)
        .toList();
  }
}
