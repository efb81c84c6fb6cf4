package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.plan.range.Partition;
import dev.eachbatch.internal.read.ReadPlan;
import dev.eachbatch.internal.read.ReadSpec;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.connector.read.InputPartition;

/**
 * One partition, with all that its task needs.
 *
 * @param first whether it is the one that reads all the rows, should one statement have to
 */
public record ReadTask(ReadSpec spec, Partition partition, boolean first)
    implements InputPartition {
  public static List<ReadTask> all(ReadPlan planned) {
    return IntStream.range(0, planned.partitions().size())
        .mapToObj(i -> new ReadTask(planned.spec(), planned.partitions().get(i), i == 0))
        .toList();
  }

  /** What is left of it when no snapshot is to be had. */
  ReadTask alone() {
    return new ReadTask(
        spec.alone(), first ? spec.everything() : new Partition(List.of(), true), first);
  }
}
