package dev.eachbatch.internal.spark.scan;

import dev.eachbatch.internal.plan.Partition;
import dev.eachbatch.internal.postgres.Job;
import dev.eachbatch.internal.postgres.Planner;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.connector.read.InputPartition;

/**
 * One partition, with all that its task needs.
 *
 * @param first whether it is the one that reads all the rows, should one statement have to
 */
public record Task(Job job, Partition partition, boolean first) implements InputPartition {
  public static List<Task> all(Planner.Planned planned) {
    return IntStream.range(0, planned.partitions().size())
        .mapToObj(i -> new Task(planned.job(), planned.partitions().get(i), i == 0))
        .toList();
  }

  /** What is left of it when no snapshot is to be had. */
  Task alone() {
    return new Task(job.alone(), first ? job.everything() : new Partition(List.of(), true), first);
  }
}
