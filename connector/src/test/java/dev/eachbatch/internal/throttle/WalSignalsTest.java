package dev.eachbatch.internal.throttle;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.common.ManualClock;
import java.time.Duration;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class WalSignalsTest {
  private static final long SECOND = 1_000_000_000L;

  private static OwnWal.Reading at(long seconds, long lsn) {
    return new OwnWal.Reading(seconds * SECOND, lsn, Optional.empty());
  }

  @Test
  void aTasksOwnWalIsTheServersLessWhatThatWritesDuringARest() {
    OwnWal own = new OwnWal();
    own.afterRest(at(0, 0));
    own.afterRest(at(2, 200));
    assertThat(own.afterBatch(at(3, 1300))).isEqualTo(1000);
  }

  @Test
  void aBackendsOwnCountIsUsedOnlyWhileTheBackendIsTheSame() {
    OwnWal own = new OwnWal();
    own.afterRest(new OwnWal.Reading(0, 0, Optional.of(new OwnWal.Backend(7, 50))));
    assertThat(
            own.afterBatch(
                new OwnWal.Reading(SECOND, 1000, Optional.of(new OwnWal.Backend(7, 80)))))
        .isEqualTo(30);
    assertThat(
            own.afterBatch(
                new OwnWal.Reading(2 * SECOND, 1500, Optional.of(new OwnWal.Backend(8, 90)))))
        .isEqualTo(500);
  }

  @Test
  void timePaysOffWalBeyondTheRateAndABurstLeavesALimitedDebt() {
    WalMeter meter = new WalMeter(1000);
    meter.debt(0, 0, 0);
    assertThat(meter.debt(3000, SECOND, SECOND)).hasSeconds(2);
    assertThat(meter.debt(3000, 2 * SECOND, 2 * SECOND)).hasSeconds(1);
    assertThat(meter.debt(9_000_000, 3 * SECOND, 3 * SECOND)).hasSeconds(30);
  }

  @Test
  void aReplicaThatStandsStillLagsThoughTheServersFigureDoesNotGrow() {
    ManualClock clock = new ManualClock();
    LagTimer timer = new LagTimer(clock);
    assertThat(timer.millis(100, 50, 5)).isEqualTo(5);
    clock.pause(Duration.ofSeconds(3));
    assertThat(timer.millis(200, 50, 5)).isEqualTo(3000);
    assertThat(timer.millis(200, 200, 5)).isZero();
  }
}
