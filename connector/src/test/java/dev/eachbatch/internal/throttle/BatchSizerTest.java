package dev.eachbatch.internal.throttle;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.common.ManualClock;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.LongRange;
import org.junit.jupiter.api.Test;

class BatchSizerTest {
  private final ManualClock clock = new ManualClock();

  private BatchSizer sizer(Map<String, String> given) {
    Map<String, String> all = new HashMap<>(given);
    all.put("url", "postgresql://localhost/db");
    Options options = new Options(all, List.of());
    return new BatchSizer(options, RowRate.of(options, 4), clock, () -> Duration.ZERO);
  }

  /** Returns the sizes of that many batches, whose rows each take this long. */
  private List<Long> sizes(BatchSizer sizer, int batches, long microsEach) {
    List<Long> sizes = new ArrayList<>();
    while (sizes.size() < batches) {
      sizes.add(sizer.run(() -> batch(sizer, microsEach), failure -> false));
    }
    return sizes;
  }

  private long batch(BatchSizer sizer, long microsEach) {
    sizer.trying(sizer.rows());
    clock.pause(Duration.ofNanos(sizer.rows() * microsEach * 1000));
    return sizer.rows();
  }

  /**
   * Returns the sizes that are tried while batches above the largest size fail with this SQLSTATE.
   */
  private List<Long> tries(BatchSizer sizer, long largest, String state, boolean narrows) {
    List<Long> tried = new ArrayList<>();
    sizer.run(
        () -> {
          tried.add(batch(sizer, 1));
          if (sizer.rows() > largest) {
            throw PostgresException.of(new SQLException("no", state), true);
          }
          return true;
        },
        failure -> narrows);
    return tried;
  }

  @Test
  void quickBatchesDoubleUpToTheirTime() {
    assertThat(sizes(sizer(Map.of()), 5, 100)).containsExactly(1000L, 2000L, 4000L, 5000L, 5000L);
  }

  @Test
  void slowBatchesShrinkByNoMoreThanAQuarterEachAndNeverToNothing() {
    assertThat(sizes(sizer(Map.of()), 6, 1_000_000))
        .containsExactly(1000L, 250L, 62L, 15L, 10L, 10L);
  }

  @Test
  void aGivenSizeDoesNotFollowTheTime() {
    assertThat(sizes(sizer(Map.of("batchRows", "300")), 3, 1)).containsOnly(300L);
    assertThat(sizes(sizer(Map.of("batchRows", "300")), 3, 10_000)).containsOnly(300L);
  }

  @Test
  void noBatchIsAboveASecondsShareOfTheRate() {
    assertThat(sizes(sizer(Map.of("maxRowsPerSecond", "6000")), 3, 1))
        .containsExactly(1000L, 1500L, 1500L);
  }

  @Test
  void aBatchAimsAtNoMoreThanHalfOfTheTimeout() {
    assertThat(sizes(sizer(Map.of("statementTimeout", "200ms")), 3, 200))
        .containsExactly(1000L, 500L, 500L);
  }

  @Test
  void aTimeoutOrAContendedLockHalvesIt() {
    assertThat(tries(sizer(Map.of()), 200, "57014", false))
        .containsExactly(1000L, 500L, 250L, 125L);
    assertThat(tries(sizer(Map.of()), 600, "55P03", false)).containsExactly(1000L, 500L);
  }

  @Test
  void aSingleRowThatTimesOutNamesTheOption() {
    assertThatThrownBy(() -> tries(sizer(Map.of()), 0, "57014", false))
        .hasMessage(
            "it takes longer than statementTimeout (30000 ms) and cannot be halved any further. Raise statementTimeout");
  }

  @Test
  void anotherErrorHalvesItOnlyToFindTheRow() {
    BatchSizer plain = sizer(Map.of());
    assertThatThrownBy(() -> tries(plain, 0, "23514", false)).hasMessage("no");
    assertThat(plain.rows()).isEqualTo(1000);
    BatchSizer narrowing = sizer(Map.of());
    assertThatThrownBy(() -> tries(narrowing, 0, "23514", true)).hasMessage("no");
    assertThat(narrowing.rows()).isEqualTo(1);
  }

  @Property(tries = 200, seed = "1")
  void itSettlesAtItsTime(@ForAll @LongRange(min = 5, max = 50_000) long microsEach) {
    assertThat(sizes(sizer(Map.of()), 12, microsEach).get(11) * microsEach)
        .isBetween(500_000 - microsEach, 500_000L);
  }
}
