package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.sql.StorageSql;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;

/**
 * PostgreSQL's counters for a table's largest leaf, when a backfill began. They tell a leaf whose
 * rows were all deleted and inserted again from one whose rows were all updated, which xmin cannot.
 * The JSON names are a released format.
 */
record Turnover(long leaf, long rows, long deleted, long updated) {
  /** An idle backend publishes its counts after ten seconds. */
  private static final Duration PATIENCE = Duration.ofSeconds(11);

  static Turnover of(Session session, long leaf, long rows) {
    TextRow row = session.rows(StorageSql.counters(leaf)).get(0);
    return new Turnover(leaf, rows, row.number("deleted"), row.number("updated"));
  }

  /**
   * Whether others have deleted most of its rows since. The backfill has itself deleted and updated
   * at most so many.
   */
  boolean emptied(Session session, long ownDeleted, long ownUpdated) {
    long start = session.link().nanos();
    while (true) {
      Turnover now = of(session, leaf, rows);
      if (now.deleted - deleted - ownDeleted > (rows - Math.min(rows, ownDeleted)) / 2) {
        return true;
      }
      if (now.updated - updated - ownUpdated > rows / 2
          || session.link().since(start).compareTo(PATIENCE) > 0) {
        return false;
      }
      session.link().pause(Throttles.POLL);
    }
  }
}
