package dev.eachbatch.internal.copy.job;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Range;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;

class PageSlicesTest {
  private static Leaf leaf(long pages) {
    return new Leaf(1, "t", pages, 100, true, "", 1, false);
  }

  @Property(seed = "15")
  void partsCoverEachPageOnceAndKeepEarlierCuts(
      @ForAll @IntRange(max = 100_000) int before,
      @ForAll @IntRange(max = 100_000) int after,
      @ForAll @IntRange(min = 1, max = 500) int batchPages) {
    Map<Long, Long> ends = new HashMap<>();
    PageSlices.of(leaf(before), 100L * batchPages, page -> Optional.empty())
        .forEach(part -> ends.put(part.from(), part.to()));
    long next = 0;
    for (Range.Pages part :
        PageSlices.of(
            leaf(after), 100L * batchPages, page -> Optional.ofNullable(ends.get(page)))) {
      assertThat(part.from()).isEqualTo(next).isLessThan(part.to());
      assertThat(Math.min(part.to(), after) - part.from()).isLessThanOrEqualTo(32L * batchPages);
      if (ends.getOrDefault(next, Range.Pages.END) < after) {
        assertThat(part.to()).isEqualTo(ends.get(next));
      }
      next = part.to();
    }
    assertThat(next).isEqualTo(Range.Pages.END);
  }
}
