package dev.eachbatch.internal.read.spark.pushdown;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.number.NumericMapping;
import dev.eachbatch.internal.read.TestTables;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CustomSchemaTest {
  private static NumericMapping price(String customSchema) {
    ResolvedTable target = TestTables.plain("customSchema=" + customSchema);
    Optional<Field> field =
        CustomSchema.of(target)
            .field(TestTables.column("price", "numeric"), Relation.mappings(target));
    return (NumericMapping) field.orElseThrow().mapping();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 18, 20, 38})
  void aDecimalRoundsUnlessItIsMarkedExact(int scale) {
    String type = "decimal(38," + scale + ")";
    NumericMapping exact = price(CustomSchema.entry("price", type, true));
    assertThat(exact.sparkType().simpleString()).isEqualTo(type);
    assertThat(exact.fit()).isEqualTo(NumericMapping.Fit.CHECKED);
    assertThat(price(CustomSchema.entry("price", type, false)).fit())
        .isEqualTo(NumericMapping.Fit.ROUNDED);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      value = {
        "price decimal(10,2) COMMENT 'exact' | only for a decimal of 38 digits",
        "price int, PRICE string | is ambiguous",
        "price | write columns and Spark types"
      })
  void mistakesAreRefused(String customSchema, String message) {
    assertThatThrownBy(() -> price(customSchema)).hasMessageContaining(message);
  }

  @Test
  void aNewerDescriptionLosesTheColumnsWhoseTypeHasChanged() {
    Relation loaded = TestTables.relation(TestTables.plain());
    assertThat(loaded.within(TestTables.plain("customSchema=tenant string")).schema().fieldNames())
        .containsExactly("id", "name", "price", "ratio", "at");
  }
}
