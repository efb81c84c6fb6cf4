package dev.eachbatch.internal.snapshot;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.model.CatalogDependencies;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.read.TestTables;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class DependencyFinderTest {
  private static CatalogDependencies of(ColumnConstraint bound, String... options) {
    ResolvedTable target = TestTables.plain(options);
    List<Column> selected = List.of(TestTables.column("name", "text"));
    return DependencyFinder.of(
        target.table(), target.source(), target.key(), selected, List.of(List.of(bound)), false);
  }

  @Test
  void watchesTheKeyTheUsersSqlAndColumnsThatAreTestedForNull() {
    CatalogDependencies read = of(ColumnConstraint.of("at", Op.IS_NULL), "where=price > 0");
    assertThat(read.selected()).containsOnlyKeys("name");
    assertThat(read.mentioned()).contains("id", "price", "at").doesNotContain("ratio");
    assertThat(read.wholeRow()).isFalse();
  }

  @ParameterizedTest
  @ValueSource(strings = {"where=to_json(t) IS NOT NULL", "batchQuery=TABLE batch"})
  void sqlThatCanUseTheWholeRowDependsOnEveryColumn(String option) {
    assertThat(of(ColumnConstraint.of("id", Op.NOT_NULL), option).wholeRow()).isTrue();
  }
}
