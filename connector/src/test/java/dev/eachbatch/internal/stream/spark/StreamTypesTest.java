package dev.eachbatch.internal.stream.spark;

import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.Position;
import dev.eachbatch.internal.read.TestTables;
import java.util.Map;
import org.apache.spark.sql.types.StructType;
import org.junit.jupiter.api.Test;

class StreamTypesTest {
  /** Restarts a stream whose one column had the first type, and would now have the second. */
  private static void restart(String column, String then, String now, String... options) {
    ResolvedTable target = TestTables.plain(options);
    Position checkpoint = Position.of(target, RangeEnd.OPEN).typed(Map.of(column, then));
    new StreamTypes(target, StructType.fromDDL(column + " " + now)).verify(checkpoint);
  }

  @Test
  void theRemedyForASampledDecimalDoesNotRound() {
    String remedy = "price decimal(38,18) COMMENT 'exact'";
    assertThatThrownBy(() -> restart("price", "decimal(38,18)", "decimal(38,20)"))
        .hasMessageContaining("customSchema=\"" + remedy + "\"");
  }

  @Test
  void aChangeIsAcceptedOnlyIfAnOptionAsksForIt() {
    assertThatThrownBy(() -> restart("tenant", "smallint", "int", "preferTimestampNTZ=true"))
        .hasMessageContaining("customSchema=\"tenant smallint\"");
    assertThatCode(
            () -> {
              restart("tenant", "smallint", "int", "customSchema=tenant int");
              restart(
                  "price",
                  "decimal(38,18)",
                  "decimal(38,20)",
                  "customSchema=price decimal(38,20) COMMENT 'exact'");
              restart("at", "timestamp", "timestamp_ntz", "preferTimestampNTZ=true");
            })
        .doesNotThrowAnyException();
  }
}
