package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * PostgreSQL's counters for one leaf of a table, when a backfill began. They tell a leaf whose rows
 * were all deleted and inserted again from one whose rows were all updated, which xmin cannot. The
 * JSON names are a released format.
 */
record Turnover(long leaf, long rows, long inserted, long deleted, long updated) {
  /** An idle backend publishes its counts after ten seconds. */
  private static final Duration PATIENCE = Duration.ofSeconds(11);

  /** For leaves with about so many rows, by oid. */
  static List<Turnover> of(Session session, Map<Long, Long> rows) {
    return session.rows(StorageSql.counters(rows.keySet())).stream()
        .map(
            row ->
                new Turnover(
                    row.number("leaf"),
                    rows.getOrDefault(row.number("leaf"), 0L),
                    row.number("inserted"),
                    row.number("deleted"),
                    row.number("updated")))
        .toList();
  }

  /**
   * Whether about as many rows as it had have been inserted since. An ALTER TABLE that writes them
   * anew inserts none. The first count may have lacked a load that had just ended.
   */
  boolean loaded(Session session) {
    return now(session).inserted - Math.max(inserted, deleted + rows) > rows / 2;
  }

  private Turnover now(Session session) {
    return of(session, Map.of(leaf, rows)).get(0);
  }

  /**
   * Whether others have deleted most of its rows since. The backfill has itself deleted and updated
   * at most so many. The wait for the counters is from {@code start}.
   */
  boolean emptied(Session session, long ownDeleted, long ownUpdated, long start) {
    while (true) {
      Turnover now = now(session);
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
