package dev.eachbatch.internal.backfill;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class PageSweepTest {
  private final PageSweep sweep = new PageSweep(List.of(leaf(1, 10), leaf(2, 30)));

  private static Leaf leaf(long oid, long pages) {
    return new Leaf(oid, "t" + oid, pages, 50, true, "", 1, false);
  }

  @Test
  void aBatchTakesMorePagesOnceTheShorterLeafHasEnded() {
    List<Long> rows = new ArrayList<>();
    for (Optional<Range.Keys> rest = sweep.plan().keySet().stream().findFirst();
        rest.isPresent(); ) {
      Cut<Range.Keys> cut = sweep.cut(rest.get(), 500);
      rows.add(sweep.rows(cut.batch()));
      rest = cut.rest();
    }
    assertThat(rows).containsExactly(500L, 500L, 500L, 500L);
  }

  @Test
  void aBranchHasOnlyThePagesOfItsOwnLeaves() {
    assertThat(sweep.in(Optional.of(new Branch("t", "", "true", List.of(leaf(1, 10))))).plan())
        .hasToString("{[.., after (10,0))=500}");
  }
}
