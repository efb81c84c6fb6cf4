package dev.eachbatch.internal.backfill;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class BackfillSplitterTest {
  private static List<RangeEnd.Boundary> ends(List<Integer> keys) {
    return keys.stream().map(key -> new RangeEnd.Boundary(List.of(key.toString()), false)).toList();
  }

  @Test
  void neighboursAreJoinedToAboutEqualSizes() {
    assertThat(
            BackfillSplitter.group(ends(List.of(10, 20, 30, 40)), List.of(10L, 10L, 10L, 30L), 2))
        .hasToString("{[.., 30)=30, [30, after 40)=30}");
  }

  @Property(tries = 200, seed = "3")
  void thePartitionsCoverEveryKeyOnceAndNoneIsEmpty(@ForAll Random random) {
    List<Integer> keys = random.ints(1 + random.nextInt(12), 0, 6).sorted().boxed().toList();
    List<Long> rows = random.longs(keys.size(), 0, 4).boxed().toList();
    int most = 1 + random.nextInt(5);
    Map<Range, Long> partitions = BackfillSplitter.group(ends(keys), rows, most);
    RangeEnd end = RangeEnd.OPEN;
    for (Range range : partitions.keySet()) {
      assertThat(((Range.Keys) range).from())
          .isEqualTo(end)
          .isNotEqualTo(((Range.Keys) range).to());
      end = ((Range.Keys) range).to();
    }
    assertThat(end).isEqualTo(ends(keys).get(keys.size() - 1).past());
    assertThat(partitions).hasSizeLessThanOrEqualTo(most);
    assertThat(partitions.values().stream().reduce(Long::sum))
        .isEqualTo(rows.stream().reduce(Long::sum));
  }
}
