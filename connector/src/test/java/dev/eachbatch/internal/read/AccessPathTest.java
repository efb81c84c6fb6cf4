package dev.eachbatch.internal.read;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AccessPathTest {
  private static final List<ColumnConstraint> ONE_TENANT =
      List.of(ColumnConstraint.of("tenant", Op.EQ, "7"));

  @Test
  void anEqualityChoosesTheIndexThatItNarrows() {
    AccessPath path = AccessPath.of(TestTables.plain(), ONE_TENANT, List.of(), false);
    assertThat(path.key().orElseThrow()).hasToString("id");
    assertThat(path.narrows("tenant")).isTrue();
  }

  @Test
  void aFilterOnTheOutputOfBatchQueryNarrowsNothing() {
    ResolvedTable target = TestTables.plain("batchQuery=SELECT id, 7 AS tenant FROM batch");
    assertThat(AccessPath.of(target, ONE_TENANT, List.of(), false).narrows("tenant")).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "name | snapshot=true | strategy=auto | pages",
        "name | snapshot=false | strategy=auto | index",
        "id | snapshot=true | strategy=auto | index",
        "name | snapshot=true | strategy=index | index",
        "name | snapshot=true | key=id | index",
        "name | snapshot=true | indexWhere=id > 5 | index"
      })
  void pagesAreOnlyForAFullScanUnderASnapshotThatTheIndexDoesNotCover(
      String used, String snapshot, String option, String strategy) {
    ResolvedTable target = TestTables.plain(snapshot, option);
    List<Column> columns = List.of(target.table().column(used).orElseThrow());
    assertThat(AccessPath.of(target).cheapestFor(columns).strategy()).hasToString(strategy);
  }
}
