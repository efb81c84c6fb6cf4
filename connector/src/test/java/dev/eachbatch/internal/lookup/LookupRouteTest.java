package dev.eachbatch.internal.lookup;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.read.TestTables;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class LookupRouteTest {
  private static final ResolvedTable CROWDED = TestTables.partitioned(300);

  private static LookupKey key(String column, KeyColumn... order) {
    KeyColumn by = TestTables.column(column, "int4").plain();
    return new LookupKey(List.of(new LookupKey.KeyField(by, "", LookupKey.EXACT)), List.of(order));
  }

  private static Range.Values values(LookupKey key) {
    return new Range.Values(key, IntStream.range(0, 1000).mapToObj(i -> List.of("" + i)).toList());
  }

  @Test
  void keysThatPrunePartitionsAreSentAFewAtATime() {
    Range.Values all = values(key("tenant"));
    List<List<String>> sent = new ArrayList<>();
    for (Range range : LookupRoute.of(CROWDED, all.lookupKey()).ranges(all)) {
      List<List<String>> keys = ((Range.Values) range).keys();
      assertThat(keys).hasSizeLessThanOrEqualTo(Branch.MOST_LOCKS);
      sent.addAll(keys);
    }
    assertThat(sent).isEqualTo(all.keys());
  }

  @Test
  void otherKeysAreSentToEveryBranchUnderASnapshot() {
    Range.Values all = values(key("id"));
    LookupRoute route = LookupRoute.of(CROWDED, all.lookupKey());
    assertThat(route.rowsMayMove()).isTrue();
    assertThat(route.ranges(all))
        .hasSizeGreaterThan(1)
        .allMatch(range -> range.inner().equals(all))
        .flatExtracting(range -> range.onlyLeaves().orElseThrow())
        .isEqualTo(CROWDED.table().leaves());
  }

  @Test
  void anOrderOrAFewPartitionsMeanOneStatement() {
    Range.Values ordered = values(key("id", TestTables.column("at", "timestamptz").plain()));
    assertThat(LookupRoute.of(CROWDED, ordered.lookupKey()).ranges(ordered))
        .containsExactly(ordered);
    Range.Values all = values(key("id"));
    assertThat(LookupRoute.of(TestTables.partitioned(3), all.lookupKey()).ranges(all))
        .containsExactly(all);
  }
}
