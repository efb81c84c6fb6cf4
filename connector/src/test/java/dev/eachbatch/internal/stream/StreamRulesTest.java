package dev.eachbatch.internal.stream;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.read.TestTables;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class StreamRulesTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "2030-01-01, 7 | 2030-01-01 | 7",
        "('a, b', 7) | a, b | 7",
        "['it''s', \"x\"\"y\"] | it's | x\"y"
      })
  void startAfterIsAListWithOptionalBracketsAndQuotes(String given, String first, String second) {
    assertThat(StreamKey.parseValues(given)).containsExactly(first, second);
  }

  @Test
  void onlyATimestampMayBeAKeyThatIsNeitherUniqueNorNotNull() {
    assertThat(StreamKey.of(TestTables.plain("key=at"))).hasToString("at");
    assertThatThrownBy(() -> StreamKey.of(TestTables.plain("key=tenant")))
        .hasMessageContainingAll("it can be NULL", "Also, it is not unique", "(tenant, id)");
  }

  @ParameterizedTest
  @CsvSource({
    "2030-01-01 10:00:00+00, PT1S",
    "2030-01-01 10:00:00.25, PT0.01S",
    "2030-01-01 10:00:00.123456+05:30, PT0.000001S",
    "1.25, PT1S"
  })
  void aCoarseClockIsAwaitedForLonger(String value, Duration tick) {
    assertThat(StreamWatermark.tick(value)).isEqualTo(tick);
  }

  @Test
  void aLaterTransactionIsAwaitedOnlyIfItMayShareTheFirstOnesMessage() {
    TextRow first = transaction(10, "900");
    assertThat(StreamWatermark.continues(transaction(10, "900"), first)).isTrue();
    assertThat(StreamWatermark.continues(transaction(11, "900"), first)).isTrue();
    assertThat(StreamWatermark.continues(transaction(11, "1001"), first)).isFalse();
    // Another role's start time is hidden, so the backend's count of transactions must do.
    assertThat(StreamWatermark.continues(transaction(17, null), first)).isTrue();
    assertThat(StreamWatermark.continues(transaction(18, null), first)).isFalse();
  }

  private static TextRow transaction(int serial, String began) {
    return new TextRow(
        List.of("id", "pid", "serial", "began", "clock"),
        Arrays.asList("3/" + serial, "77", "" + serial, began, "1000"));
  }

  @Test
  void theHashesOfKeysAreAStoredFormat() {
    assertThat(Lookback.hash(List.of("3"))).isEqualTo(396320466);
    assertThat(Lookback.hash(List.of())).isEqualTo(223132457);
  }
}
