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
 * application waits for their row locks. But a batch has a cost that is the same for any size:
 * round trips, a commit, planning, or a join that reads a whole table. So now and then a batch of
 * one row measures that cost, and the others take a few times as long.
 */
public final class BatchTime {
  public static final Duration BRIEF = Duration.ofMillis(15);

  /** A user's throttleQuery runs before each batch, and may be slow. */
  private static final Duration WITH_QUERY = Duration.ofMillis(100);

  private static final int TIMES_THE_COST = 3;
  private static final int PROBE_EVERY = 64;

  private final Duration least;
  private final Duration most;
  private final Queue<Duration> costs = new CircularFifoQueue<>(3);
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
    Duration wanted = costs.isEmpty() ? least : Collections.min(costs).multipliedBy(TIMES_THE_COST);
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
