package dev.eachbatch.internal.backfill.compute;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.function.LongFunction;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;

class RoundSizerTest {
  @Property(seed = "28", tries = 300)
  void roundsSettleAtTheirTimeOrAtALimit(
      @ForAll @IntRange(max = 120_000) int startMillis,
      @ForAll @IntRange(min = 1, max = 1_000_000) int microsEach,
      @ForAll @IntRange(min = 16, max = 100_000) int bytesEach) {
    RoundSizer sizer = new RoundSizer();
    LongFunction<Duration> time =
        rows -> Duration.ofMillis(startMillis).plusNanos(1000 * rows * microsEach);
    Duration first = time.apply(RoundSizer.FIRST_ROWS);
    for (int round = 0; round < 20; round++) {
      assertThat(time.apply(sizer.rows()))
          .isLessThanOrEqualTo(
              Collections.max(List.of(Duration.ofSeconds(10), first.multipliedBy(4))));
      assertThat(sizer.rows() * bytesEach).isLessThanOrEqualTo(RoundSizer.MOST_BYTES);
      sizer.took(sizer.rows(), sizer.rows() * bytesEach, time.apply(sizer.rows()));
    }
    long twice = 2 * sizer.rows();
    assertThat(
            twice > RoundSizer.MOST_ROWS
                || twice * bytesEach > RoundSizer.MOST_BYTES
                || time.apply(twice).compareTo(sizer.time()) > 0)
        .as("a round of %d rows would be too large", twice)
        .isTrue();
  }
}
