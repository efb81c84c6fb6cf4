package dev.eachbatch.internal.copy.lake.spark;

import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.sql.types.DataType;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ColumnChangesTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {
        "bigint; int",
        "decimal(10,0); int",
        "decimal(8,3); decimal(4,1)",
        "double; int",
        "double; float",
        "timestamp_ntz; date",
        "string; decimal(38,18)",
        "array<bigint>; array<smallint>"
      })
  void aWiderTypeHoldsANarrowerAndNotTheOtherWayRound(String wide, String narrow) {
    assertThat(ColumnChanges.holds(DataType.fromDDL(wide), DataType.fromDDL(narrow))).isTrue();
    assertThat(ColumnChanges.holds(DataType.fromDDL(narrow), DataType.fromDDL(wide))).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      value = {"double; bigint", "decimal(9,0); int", "decimal(6,3); decimal(6,2)"})
  void aTypeThatLacksSomeValuesDoesNot(String type, String other) {
    assertThat(ColumnChanges.holds(DataType.fromDDL(type), DataType.fromDDL(other))).isFalse();
  }
}
