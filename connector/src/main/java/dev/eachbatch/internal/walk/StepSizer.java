package dev.eachbatch.internal.walk;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.sql.Settings;
import java.time.Duration;
import java.util.function.LongFunction;

/** The size of a walk's steps: halved by a timeout, and doubled again by a quick step. */
public final class StepSizer {
  private final Session session;
  private final Duration timeout;
  private long most = Integer.MAX_VALUE;

  public StepSizer(Session session, Settings settings) {
    this.session = session;
    this.timeout = settings.timeout();
  }

  public <T> T take(long rows, LongFunction<T> step) {
    while (true) {
      long size = Math.min(rows, most);
      try {
        T result = step.apply(size);
        if (most < rows && session.link().elapsed().compareTo(timeout.dividedBy(4)) < 0) {
          most *= 2;
        }
        return result;
      } catch (PostgresException failure) {
        if (!failure.timedOut()) {
          throw failure;
        } else if (size == 1) {
          throw PostgresException.permanent(
              Kind.CONFIGURATION,
              "a step over a single key takes longer than statementTimeout (%d ms). Raise it, or see plan() for an index that would help"
                  .formatted(timeout.toMillis()),
              failure.getCause());
        }
        most = size / 2;
      }
    }
  }
}
