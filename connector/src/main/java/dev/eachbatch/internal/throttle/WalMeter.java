package dev.eachbatch.internal.throttle;

import java.time.Duration;
import java.util.Map;
import org.apache.commons.collections4.map.LRUMap;

/**
 * Measures a server's WAL against a rate. WAL beyond the rate is a debt, which time pays off. A
 * job's tasks in one JVM share a meter, or each short task and each micro-batch would begin with no
 * debt.
 */
final class WalMeter {
  /**
   * The most credit that idle time saves up, and the most debt that a burst leaves, in seconds at
   * the rate.
   */
  private static final double MOST_CREDIT = 0.1;

  static final double MOST_DEBT = 30;

  private static final Map<String, WalMeter> ALL = new LRUMap<>(16);

  private final long perSecond;
  private long lsn = -1;
  private long nanos;
  private double debt;

  WalMeter(long perSecond) {
    this.perSecond = perSecond;
  }

  static WalMeter of(String job, long perSecond) {
    synchronized (ALL) {
      return ALL.computeIfAbsent(job + " " + perSecond, unused -> new WalMeter(perSecond));
    }
  }

  /**
   * Returns how long to wait, given a WAL position and the times at which it was asked for and
   * answered.
   */
  synchronized Duration debt(long position, long asked, long answered) {
    // Another task's answer may have overtaken this one. WAL really goes back only after a
    // failover.
    if (lsn < 0 || position >= lsn || asked - nanos > 0) {
      double more =
          lsn < 0 ? 0 : (double) Math.max(0, position - lsn) / perSecond - (answered - nanos) / 1e9;
      debt = Math.max(-MOST_CREDIT, Math.min(MOST_DEBT, debt + more));
      lsn = position;
      nanos = answered;
    }
    return Duration.ofNanos((long) (1e9 * Math.max(0, debt)));
  }
}
