package dev.eachbatch.internal.copy.lake.spark.format;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.copy.lake.spark.format.Compaction.FileStats;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class CompactionTest {
  private static boolean isDue(int files, IntFunction<FileStats> file) {
    return Compaction.isDue(IntStream.range(0, files).mapToObj(file).toList());
  }

  @Test
  void manySmallFilesCountOnlyInOnePartition() {
    assertThat(isDue(9, i -> new FileStats("", 1000, 10, 0))).isTrue();
    assertThat(isDue(8, i -> new FileStats("", 1000, 10, 0))).isFalse();
    assertThat(isDue(100, i -> new FileStats("day " + i, 1000, 10, 0))).isFalse();
    assertThat(isDue(100, i -> new FileStats("", 100 << 20, 10, 0))).isFalse();
  }

  @Test
  void deletedRowsCountOnlyIfTheyAreManyAndALargeShare() {
    assertThat(isDue(1, i -> new FileStats("", 100 << 20, 1_000_000, 60_000))).isTrue();
    assertThat(isDue(1, i -> new FileStats("", 100 << 20, 1_000_000, 40_000))).isFalse();
    assertThat(isDue(1, i -> new FileStats("", 1000, 100, 90))).isFalse();
  }
}
