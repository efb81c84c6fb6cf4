package dev.eachbatch.internal.model;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MomentTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "10:20:10,15 | 1 | true",
        "15:30:15,25 | 1 | true",
        "20:20: | 1 | true",
        "20:20: | 2 | false",
        "10:19:10,15 | 1 | false",
        "10:20:10,12,15 | 1 | false",
        "2000000000:2000000000: | 1 | false"
      })
  void aMomentFollowsOneWhoseRowsItShows(String snapshot, long timeline, boolean follows) {
    assertThat(
            new Moment(snapshot, timeline, "", 5, false)
                .follows(new Moment("10:20:10,15", 1, "", 5, false)))
        .isEqualTo(follows);
  }

  @ParameterizedTest
  @CsvSource({
    "2, false, true, true",
    "1, false, false, true",
    "4, false, false, false",
    "1, true, true, true",
    "4, true, false, false"
  })
  void aMomentFollowsNoneFromBeforeARestart(
      long second, boolean standby, boolean follows, boolean followsVersionOne) {
    Moment now = new Moment("20:20:", 1, "", second * 1_000_000, standby);
    String time = "1970-01-01T01:00:03+01:00";
    assertThat(now.follows(new Moment("10:10:", 1, time, 2_000_000, false))).isEqualTo(follows);
    assertThat(now.follows(new Moment("10:10:", 1, time, 0, false))).isEqualTo(followsVersionOne);
  }
}
