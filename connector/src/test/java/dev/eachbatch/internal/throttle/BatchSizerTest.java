package dev.eachbatch.internal.throttle;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.common.ManualClock;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntToLongFunction;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.LongRange;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BatchSizerTest {
  private final ManualClock clock = new ManualClock();

  private BatchSizer sizer(Map<String, String> given) {
    Map<String, String> all = new HashMap<>(given);
    all.put("url", "postgresql://localhost/db");
    Options options = new Options(all, List.of());
    return new BatchSizer(
        options, RowRate.of(options, 4), BatchTime.fixed(options), clock, () -> Duration.ZERO);
  }

  /**
   * Each batch has a cost that its size does not change. The first is slow, as on a new connection.
   */
  @ParameterizedTest
  @CsvSource({
    "1, batchPause, 0, 8",
    "10, batchPause, 0, 25",
    "60, batchPause, 0, 150",
    "200, batchPause, 0, 500",
    "1, batchPause, 1s, 500",
    "1, batchTime, 2ms, 2",
    "1, batchTime, 300ms, 300"
  })
  void aBackfillsBatchesAreAsBriefAsTheirCostAllows(
      long costMillis, String option, String value, long expectedMillis) {
    List<Long> sizes = backfill(option, value, 200, batch -> batch == 0 ? 400 : costMillis);
    assertThat(costMillis + sizes.get(199) / 100.0)
        .isCloseTo((double) expectedMillis, org.assertj.core.data.Percentage.withPercentage(3));
    assertThat(Collections.frequency(sizes, 1L)).isLessThan(10);
  }

  /** Most batches wait 3 ms for another task's WAL, and the first probes wait longer. */
  @Test
  void waitsForOthersDoNotEnlargeABackfillsBatches() {
    List<Long> sizes =
        backfill("batchPause", "0", 1000, batch -> batch <= 16 ? 7 : batch % 5 == 2 ? 3 : 6);
    // With a cost of 3 ms, 500 rows take 8 ms.
    assertThat(sizes.subList(2, 1000)).allMatch(rows -> rows < 550);
  }

  @Test
  void aBackfillSoonFindsAHighCost() {
    assertThat(backfill("batchPause", "0", 16, batch -> 15).get(15)).isGreaterThan(1500);
  }

  @Test
  void aBackfillFollowsACostThatRises() {
    List<Long> sizes = backfill("batchPause", "0", 500, batch -> batch < 200 ? 1 : 40);
    assertThat(sizes.get(499)).isBetween(5900L, 6100L);
  }

  /** Returns the sizes of batches whose rows take 10 microseconds, after a cost in milliseconds. */
  private List<Long> backfill(String option, String value, int batches, IntToLongFunction cost) {
    Options options =
        new Options(Map.of("url", "postgresql://localhost/db", option, value), List.of());
    BatchSizer sizer =
        new BatchSizer(
            options,
            RowRate.of(options, 4),
            BatchTime.brief(options, BatchTime.BRIEF),
            clock,
            () -> Duration.ZERO);
    List<Long> sizes = new ArrayList<>();
    while (sizes.size() < batches) {
      sizes.add(
          sizer.run(
              () -> {
                clock.pause(Duration.ofMillis(cost.applyAsLong(sizes.size())));
                return batch(sizer, 10);
              },
              failure -> false));
    }
    return sizes;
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
