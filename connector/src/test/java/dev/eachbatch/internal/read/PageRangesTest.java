package dev.eachbatch.internal.read;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class PageRangesTest {
  @Property(tries = 200, seed = "25")
  void everyPageIsInExactlyOneBatchOfBoundedSize(@ForAll long seed) {
    Random random = new Random(seed);
    long batchRows = 100L + random.nextInt(5000);
    List<Leaf> leaves = new ArrayList<>();
    for (int oid = random.nextInt(300); oid >= 0; oid--) {
      leaves.add(
          TestTables.leaf(oid, random.nextInt(20) == 0 ? random.nextInt(500) : random.nextInt(2)));
    }
    Map<Leaf, Long> readUpTo = new HashMap<>();
    for (Range batch : PageRanges.of(leaves, batchRows)) {
      List<Leaf> locked = batch.onlyLeaves().orElseThrow();
      assertThat(Leaf.locks(locked)).isLessThanOrEqualTo(Branch.MOST_LOCKS);
      double rows = 0;
      for (Leaf leaf : locked) {
        Range.Pages pages = batch instanceof Range.Pages part ? part : Range.Pages.all(leaf);
        assertThat(pages.from()).isEqualTo(readUpTo.getOrDefault(leaf, 0L));
        readUpTo.put(leaf, pages.to());
        rows += (Math.min(pages.to(), leaf.pages()) - pages.from()) * leaf.rowsPerPage();
      }
      assertThat(rows).isLessThanOrEqualTo((double) batchRows);
    }
    // The last batch of a leaf is open-ended, since the leaf may grow after it was planned.
    assertThat(readUpTo).containsOnlyKeys(leaves);
    assertThat(readUpTo.values()).containsOnly(Range.Pages.END);
  }

  @Test
  void leavesThatPruningCannotTellApartAreLockedTogether() {
    List<Leaf> leaves =
        List.of(hidden(1, "a < 5"), hidden(2, "a < 5"), hidden(3, "a >= 5"), TestTables.leaf(4, 1));
    assertThat(PageRanges.locks(leaves)).isEqualTo(6);
  }

  private static Leaf hidden(long oid, String constraint) {
    return new Leaf(oid, "t" + oid, 1, 100, false, constraint, 3, false);
  }
}
