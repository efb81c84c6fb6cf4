package dev.eachbatch.internal.read.count;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.read.TestTables;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class LeafOrderTest {
  private static final List<Leaf> LEAVES = TestTables.partitioned(300).table().leaves();

  private static LeafOrder order(List<Leaf> leaves) {
    ResolvedTable target = TestTables.partitioned(leaves);
    return new LeafOrder(target.table(), Pruning.none(target.table()));
  }

  @Test
  void takesEachPartitionOnceAndAFewAtATime() {
    LeafOrder order = order(LEAVES);
    List<Leaf> taken = new ArrayList<>();
    for (var place = order.first(); place.isPresent(); place = order.after(place.get())) {
      List<Leaf> leaves = order.branch(place.get()).leaves();
      assertThat(Leaf.locks(leaves)).isLessThanOrEqualTo(Branch.MOST_LOCKS);
      taken.addAll(leaves);
    }
    assertThat(taken).isEqualTo(LEAVES);
  }

  @Test
  void onlyTheLossOfAnUnfinishedPartitionStopsAResumedCount() {
    LeafOrder before = order(LEAVES.subList(0, 299));
    LeafOrder.Place second = before.first().flatMap(before::after).orElseThrow();
    assertThatCode(() -> order(LEAVES.subList(1, 300)).verify(second))
        .as("a finished partition is dropped, and a new one added")
        .doesNotThrowAnyException();
    assertThatThrownBy(() -> order(LEAVES.subList(0, 298)).verify(second))
        .hasMessageContaining("dropped, detached or split");
  }
}
