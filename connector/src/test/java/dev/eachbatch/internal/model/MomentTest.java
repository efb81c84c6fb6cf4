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
            new Moment(snapshot, timeline, "", "5/")
                .follows(new Moment("10:20:10,15", 1, "", "5/")))
        .isEqualTo(follows);
  }

  @ParameterizedTest
  @CsvSource({"2000000/7, true, true", "2000000/8, false, true", "4000000/7, false, false"})
  void aMomentFollowsNoneFromBeforeARestart(
      String server, boolean follows, boolean followsVersionOne) {
    Moment now = new Moment("20:20:", 1, "", server);
    String time = "1970-01-01T01:00:03+01:00";
    assertThat(now.follows(new Moment("10:10:", 1, time, "2000000/7"))).isEqualTo(follows);
    assertThat(now.follows(new Moment("10:10:", 1, time, ""))).isEqualTo(followsVersionOne);
  }
}
