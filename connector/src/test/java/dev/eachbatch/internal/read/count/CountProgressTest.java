package dev.eachbatch.internal.read.count;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.read.TestTables;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CountProgressTest {
  private static final ResolvedTable TABLE = TestTables.plain();

  private static CountProgress halfway() {
    Position position = Position.of(TABLE, new RangeEnd.Boundary(List.of("31"), false));
    return CountProgress.start(TABLE).advanced(position, 30, false);
  }

  @Test
  void aTokenResumesWhereItWasMade() {
    assertThat(CountProgress.resume(TABLE, " " + halfway().token() + "\n")).isEqualTo(halfway());
  }

  @Test
  void theDigestOfTheOptionsIsAStoredFormat() {
    assertThat(halfway().rows()).isEqualTo("e2a40307-66d5-3587-b9d8-ff11e0a260f3");
  }

  @ParameterizedTest
  @ValueSource(strings = {"where=id > 1", "indexWhere=id > 1", "distinctKeys=true"})
  void aTokenIsRefusedForOtherRows(String option) {
    assertThatThrownBy(() -> CountProgress.resume(TestTables.plain(option), halfway().token()))
        .hasMessageContaining("made with another query, where");
  }

  @Test
  void rowsCountedBeforeTheStartMeanDamage() {
    CountProgress start = CountProgress.start(TABLE);
    String token = start.advanced(start.position(), 5, false).token();
    assertThatThrownBy(() -> CountProgress.resume(TABLE, token))
        .hasMessageContaining("does not fit its place");
  }
}
