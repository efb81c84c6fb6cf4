package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.common.Clock;
import java.time.Duration;
import java.util.Collections;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Holds one task to its part of maxWalRate. The job is within the rate if the whole server is, and
 * also if each task keeps to an equal share. So a task waits only while neither is true: on a quiet
 * server it may use what the other tasks leave, and on a busy one it still gets its share.
 */
final class WalPace {
  /**
   * For each job, the time at which the WAL of its latest batch in this JVM is paid for. A new task
   * takes that debt over, or short tasks would never wait.
   */
  private static final Map<String, Long> PAID_AT = Collections.synchronizedMap(new LRUMap<>(16));

  private final Clock clock;
  private final Supplier<OwnWal.Reading> readings;
  private final String job;
  private final long perSecond;
  private final long tasks;
  private final WalMeter server;
  private final OwnWal own = new OwnWal();
  private long paidAt;
  private long lookedAt;
  private boolean working;
  private Duration batchTime = Duration.ZERO;

  WalPace(Clock clock, Supplier<OwnWal.Reading> readings, String job, long perSecond, long tasks) {
    this.clock = clock;
    this.readings = readings;
    this.job = job;
    this.perSecond = perSecond;
    this.tasks = tasks;
    this.server = WalMeter.of(job, perSecond);
    this.paidAt = PAID_AT.getOrDefault(job, clock.nanos());
  }

  /** Reads the server's WAL counters, and returns how long the task has to wait. */
  Duration debt() {
    long asked = clock.nanos();
    OwnWal.Reading now = readings.get();
    Duration serverDebt = server.debt(now.lsn(), asked, now.nanos());
    if (working) {
      batchTime = Duration.ofNanos((long) (1e9 * own.afterBatch(now) / perSecond));
      paidAt =
          serverDebt.isZero()
              ? now.nanos()
              : Math.min(
                  Math.max(paidAt, lookedAt) + batchTime.toNanos() * tasks,
                  now.nanos() + (long) (1e9 * WalMeter.MOST_DEBT));
      PAID_AT.put(job, paidAt);
    } else {
      own.afterRest(now);
    }
    working = false;
    lookedAt = now.nanos();
    return Duration.ofNanos(Math.max(0, Math.min(serverDebt.toNanos(), paidAt - now.nanos())));
  }

  /** Notes that a batch follows the last reading. */
  void working() {
    working = true;
  }

  /** Counts the last batch, unless that has been done. */
  void count() {
    if (working) {
      debt();
    }
  }

  /**
   * Returns how long the last batch's WAL takes to write at the rate; or zero, if that was returned
   * before.
   */
  Duration takeBatchTime() {
    Duration taken = batchTime;
    batchTime = Duration.ZERO;
    return taken;
  }
}
