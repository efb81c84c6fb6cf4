package dev.eachbatch.internal.postgres.types;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.model.PgType;
import dev.eachbatch.internal.postgres.types.codec.Calendar;
import dev.eachbatch.internal.postgres.types.codec.Encoding;
import dev.eachbatch.internal.postgres.types.codec.Markers;
import java.time.Instant;
import java.time.ZoneId;
import java.util.List;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.constraints.LongRange;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.unsafe.types.UTF8String;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MappingsTest {
  private static Mappings mappings(boolean ntz) {
    return new Mappings(new Encoding("UTF8"), ZoneId.of("Europe/Berlin"), ntz, "digits", false);
  }

  private static Column column(String type, int typmod) {
    return new Column("c", "c", PgType.builtIn(type), 0, typmod);
  }

  private static List<String> stored(String type, Object value) {
    return KeyEncoder.of(mappings(false).field(column(type, -1), Digits.NONE).mapping())
        .orElseThrow()
        .stored(value);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "0 | 0 | 3 | 2 | decimal(38,18)",
        "0 | 0 | 0 | 20 | decimal(38,20)",
        "0 | 0 | 30 | 2 | decimal(38,8)",
        "0 | 0 | 30 | 20 | decimal(38,18)",
        "10 | 2 | 0 | 0 | decimal(10,2)",
        "5 | -2 | 0 | 0 | decimal(7,0)",
        "3 | 5 | 0 | 0 | decimal(5,5)",
        "50 | 2 | 2 | 2 | decimal(38,2)"
      })
  void aNumericGetsADecimalThatHoldsItsSample(
      int precision, int scale, int whole, int places, String expected) {
    int typmod = precision == 0 ? -1 : ((precision << 16) | (scale & 0x7ff)) + 4;
    assertThat(
            mappings(true)
                .field(column("numeric", typmod), new Digits(whole, places))
                .struct()
                .dataType()
                .simpleString())
        .isEqualTo(expected);
  }

  @Test
  void aCustomTypeWithNoConversionIsRefused() {
    assertThatThrownBy(() -> mappings(true).custom(column("date", -1), DataTypes.BooleanType))
        .hasMessageContainingAll("column \"c\" as boolean", "Its usual type is date");
  }

  @Test
  void aLookupFindsEveryValueThatSparkReadsAsItsKey() {
    assertThat(stored("date", Calendar.LAST_DAY)).containsExactly("9999-12-31", "infinity");
    assertThat(stored("timestamp", Instant.parse("2024-03-31T01:30:00Z").toEpochMilli() * 1000))
        .containsExactly("2024-03-31 03:30", "2024-03-31 02:30");
    assertThat(stored("int2", 40_000)).isEmpty();
    assertThat(stored("text", UTF8String.fromString("a\0"))).isEmpty();
  }

  @Property(tries = 2000, seed = "13")
  void aMarkerCarriesATimeAndItsOffset(
      @ForAll @LongRange(max = Calendar.DAY_MICROS) long micros,
      @ForAll @IntRange(min = -57_599, max = 57_599) int west) {
    long marker = Markers.time(micros, west);
    assertThat(
            List.of(
                Markers.localMicros(marker), Markers.secondsEast(marker), Markers.instant(marker)))
        .containsExactly(micros, (long) -west, micros + west * 1_000_000L);
    assertThat(Calendar.inRange(Math.floorDiv(marker, Calendar.DAY_MICROS))).isFalse();
  }
}
