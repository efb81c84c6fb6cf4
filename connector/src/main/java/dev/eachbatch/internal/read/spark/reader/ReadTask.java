package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadSpec;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.connector.read.InputPartition;

/**
 * One input partition, with everything that its task needs.
 *
 * @param first whether this task reads all rows, should the read fall back to one statement
 */
public record ReadTask(ReadSpec spec, Partition partition, boolean first)
    implements InputPartition {
  public static List<ReadTask> all(ReadPlan plan) {
    return IntStream.range(0, plan.partitions().size())
        .mapToObj(i -> new ReadTask(plan.spec(), plan.partitions().get(i), i == 0))
        .toList();
  }

  /**
   * Returns the task for when no snapshot is available: the first reads all, the others nothing.
   */
  ReadTask asOneStatement() {
    return new ReadTask(
        spec.asOneStatement(), first ? spec.wholeTable() : new Partition(List.of(), true), first);
  }
}
