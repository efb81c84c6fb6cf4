package dev.eachbatch.internal.read;

import dev.eachbatch.internal.plan.range.Partition;
import java.util.List;
import java.util.Optional;
import org.apache.commons.collections4.ListUtils;

/**
 * The partitions of a read, and the advice that its user should see.
 *
 * @param sampledRows the estimated rows, if the partitions come from a sample and each task walks
 *     its own
 */
public record ReadPlan(
    ReadSpec spec, List<Partition> partitions, List<String> advice, Optional<Long> sampledRows) {
  ReadPlan withAdvice(List<String> more) {
    return new ReadPlan(spec, partitions, ListUtils.union(advice, more), sampledRows);
  }
}
