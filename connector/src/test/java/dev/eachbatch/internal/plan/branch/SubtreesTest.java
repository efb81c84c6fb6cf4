package dev.eachbatch.internal.plan.branch;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.PartitionBounds;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.model.Subtree;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class SubtreesTest {
  private static final KeyColumn DAY =
      new Column("day", "day", PgType.builtIn("int4"), 23, -1).plain();

  private static Subtree partition(int day, int locks) {
    PartitionBounds bounds =
        new PartitionBounds(
            List.of(), List.of(DAY), List.of("" + day), List.of("" + (day + 1)), List.of());
    Leaf leaf = new Leaf(day, "p" + day, 1, 100, true, "", locks, false);
    return new Subtree("t", "", bounds, List.of(leaf), Optional.empty());
  }

  @Property(tries = 300, seed = "11")
  void groupsHoldEachPartitionOnceAndTakeFewLocks(@ForAll long seed) {
    Random random = new Random(seed);
    List<Subtree> all =
        IntStream.range(0, random.nextInt(200))
            .mapToObj(day -> partition(day, 1 + random.nextInt(random.nextBoolean() ? 5 : 120)))
            .toList();
    long mostRows = 1L + random.nextInt(3000);
    List<Subtrees> groups = new Subtrees(all).groups(mostRows);
    assertThat(groups.stream().flatMap(group -> group.all().stream()))
        .containsExactlyElementsOf(all);
    for (Subtrees group : groups) {
      assertThat(group.all()).isNotEmpty();
      if (group.all().size() > 1) {
        assertThat(Leaf.locks(group.leaves())).isLessThanOrEqualTo(Branch.MOST_LOCKS);
        assertThat(Leaf.rows(group.leaves())).isLessThanOrEqualTo(mostRows);
      }
    }
  }

  @Test
  void adjacentPartitionsShareOneRange() {
    assertThat(
            new Subtrees(List.of(partition(1, 2), partition(2, 2), partition(5, 2)))
                .condition()
                .replace("::pg_catalog.int4", ""))
        .isEqualTo(
            "((day IS NOT NULL AND day >= 1 AND day < 3) OR (day IS NOT NULL AND day >= 5 AND day < 6))");
  }
}
