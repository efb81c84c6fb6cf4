package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.options.Options;
import java.time.Duration;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/** Holds and imports exported snapshots. */
public final class SnapshotSql {
  static final String BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

  /** The prefix of application_name for a connection that holds a snapshot. */
  public static final String HOLDER = "eachbatch snapshot ";

  /**
   * A snapshot that a standby exports loses its list of running transactions, once their
   * subtransactions have overflowed. Whoever imports it takes them for aborted, and sets hint bits
   * that mislead every other reader. Only a snapshot with no such list is provably safe.
   */
  private static final String UNSAFE =
      "pg_is_in_recovery() AND pg_snapshot_xmin(pg_current_snapshot()) <> pg_snapshot_xmax(pg_current_snapshot())";

  /** Fails on an unsafe snapshot. It must run right after the import, before any table is read. */
  static final String REFUSE_UNSAFE =
      RaiseSql.when(
          UNSAFE,
          Kind.CONFIGURATION,
          "the snapshot was taken on a standby while a transaction that writes was open on its primary, so it is not safe to use. Take it with EachBatch.snapshot, which waits for a safe moment");

  public static final String EXPORT = "SELECT pg_export_snapshot()";

  private SnapshotSql() {}

  /**
   * Begins the transaction that holds a snapshot, and returns the snapshot and whether it is
   * unsafe. The transaction locks no table: DDL would queue behind that lock, and our own batches
   * behind the DDL. The server's timeouts are set to the snapshot's age limit, so the limit holds
   * even if this JVM freezes.
   */
  public static List<String> take(Duration maxAge, Options options) {
    String millis = Quote.text(Long.toString(maxAge.toMillis()));
    String timers = new Settings(options.endpoint().timers(), Duration.ZERO).statement();
    return ListUtils.union(
        List.of(BEGIN, timers),
        List.of(
            "SET LOCAL idle_in_transaction_session_timeout = " + millis,
            // PostgreSQL restarts a running transaction_timeout only if it is first set to zero.
            "SELECT set_config(name, '0', true), set_config(name, %s, true) FROM pg_settings WHERE name = 'transaction_timeout'"
                .formatted(millis),
            "SELECT pg_current_snapshot() AS shows, "
                + UNSAFE
                + " AS unsafe, "
                + CatalogSql.CONNECTION_LIMIT));
  }

  /**
   * Shows the snapshot's id in application_name. Streams recognize that name, and do not wait for
   * the transaction.
   */
  public static String publish(String label, String id) {
    return "SET LOCAL application_name = " + Quote.text(HOLDER + label + " " + id);
  }
}
