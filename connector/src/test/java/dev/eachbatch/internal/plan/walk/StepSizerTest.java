package dev.eachbatch.internal.plan.walk;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class StepSizerTest {
  private final List<Long> tried = new ArrayList<>();
  private Duration elapsed = Duration.ofSeconds(5);
  private final StepSizer sizer = new StepSizer(Duration.ofSeconds(8), () -> elapsed);

  private void step(long largest, String state) {
    sizer.take(
        100,
        rows -> {
          tried.add(rows);
          if (rows > largest) {
            throw PostgresException.of(new SQLException("no", state), true);
          }
          return rows;
        });
  }

  @Test
  void aTimeoutHalvesTheStepUntilQuickOnesDoubleItAgain() {
    step(30, "57014");
    step(100, "");
    elapsed = Duration.ofSeconds(1);
    IntStream.range(0, 4).forEach(i -> step(100, ""));
    assertThat(tried).containsExactly(100L, 50L, 25L, 25L, 25L, 50L, 100L, 100L);
  }

  @Test
  void aSingleKeyThatTimesOutKeepsItsSqlState() {
    assertThatThrownBy(() -> step(0, "57014"))
        .hasMessageStartingWith(
            "a step over a single key takes longer than statementTimeout (8000 ms)")
        .isInstanceOfSatisfying(
            EachBatchException.class, error -> assertThat(error.sqlState()).contains("57014"));
    assertThat(tried).endsWith(3L, 1L);
  }

  @Test
  void anotherErrorIsNotTriedAgain() {
    assertThatThrownBy(() -> step(0, "42501")).hasMessageStartingWith("no");
    assertThat(tried).hasSize(1);
  }
}
