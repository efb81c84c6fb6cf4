package dev.eachbatch.internal.throttle;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.io.Serializable;

/**
 * One task's equal share of maxRowsPerSecond.
 *
 * @param perSecond the limit of the whole job, or 0 for no limit
 */
public record RowRate(long perSecond, long tasks) implements Serializable {
  public static RowRate of(Options options, long tasks) {
    return new RowRate(options.find(Option.MAX_ROWS_PER_SECOND).orElse(0L), tasks);
  }

  /**
   * The rate of a job that may have up to that many tasks. A job with a limit has no more tasks
   * than can run at once, so that equal shares add up to the limit however the cluster grows.
   */
  public static RowRate among(Options options, long most, int parallelism) {
    return of(
        options, options.has(Option.MAX_ROWS_PER_SECOND) ? Math.min(most, parallelism) : most);
  }

  public boolean limited() {
    return perSecond > 0;
  }

  /** Limits a batch's size to the rows that the task may do in one second. */
  public long cap(long rows) {
    return limited() ? Math.min(rows, Math.max(1, perSecond / tasks)) : rows;
  }

  long nanosPerRow() {
    return limited() ? Math.max(1, tasks * 1_000_000_000L / perSecond) : 0;
  }
}
