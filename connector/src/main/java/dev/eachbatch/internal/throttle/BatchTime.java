package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import org.apache.commons.collections4.queue.CircularFifoQueue;

/**
 * How long a batch should take. A backfill's batches are brief unless batchTime is given, since the
 * application waits for their row locks, for their WAL and for a core. But a batch has a cost that
 * is the same for any size: round trips, a commit, planning, or a join that reads a whole table. So
 * now and then a batch of one row measures that cost, and the others take a few times as long.
 */
public final class BatchTime {
  public static final Duration BRIEF = Duration.ofMillis(8);

  /** A user's throttleQuery runs before each batch, and may be slow. */
  private static final Duration WITH_QUERY = Duration.ofMillis(100);

  private static final double TIMES_THE_COST = 2.5;
  private static final int PROBE_EVERY = 32;

  /**
   * The quickest of so many probes counts. Most wait for other tasks' WAL, and larger batches would
   * only lengthen that wait.
   */
  private static final int PROBES_KEPT = 8;

  private static final int PROBES_NEEDED = 4;

  private final Duration least;
  private final Duration most;
  private final Queue<Duration> costs = new CircularFifoQueue<>(PROBES_KEPT);
  private long batches;

  private BatchTime(Duration least, Duration most) {
    this.least = least;
    this.most = most;
  }

  /** The option's value, whatever the batches cost. */
  public static BatchTime fixed(Options options) {
    return new BatchTime(options.get(Option.BATCH_TIME), options.get(Option.BATCH_TIME));
  }

  /**
   * As little as that, where the cost allows it, and at most the option's default. A batch is no
   * shorter than the rest after it.
   */
  public static BatchTime brief(Options options, Duration aim) {
    Duration most = options.get(Option.BATCH_TIME);
    Duration least =
        Collections.max(
            List.of(
                aim,
                options.get(Option.BATCH_PAUSE),
                options.has(Option.THROTTLE_QUERY) ? WITH_QUERY : aim));
    return options.has(Option.BATCH_TIME)
        ? fixed(options)
        : new BatchTime(Collections.min(List.of(least, most)), most);
  }

  public Duration target() {
    Duration cost = costs.isEmpty() ? Duration.ZERO : Collections.min(costs);
    // A cost that leaves no time for rows cannot wait for more probes.
    if (costs.size() < PROBES_NEEDED && cost.compareTo(least) < 0) {
      return least;
    }
    Duration wanted = Duration.ofNanos((long) (cost.toNanos() * TIMES_THE_COST));
    return Collections.max(List.of(least, Collections.min(List.of(wanted, most))));
  }

  /**
   * Whether the next batch is to have one row. The first ones come soon, as a new connection is
   * slow.
   */
  boolean probes() {
    return !least.equals(most)
        && batches >= 4
        && (Long.bitCount(batches) == 1 || batches % PROBE_EVERY == 0);
  }

  void took(Duration time) {
    if (probes()) {
      costs.add(time);
    }
    batches++;
  }
}
