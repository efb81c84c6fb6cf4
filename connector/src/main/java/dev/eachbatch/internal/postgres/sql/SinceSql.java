package dev.eachbatch.internal.postgres.sql;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.Moment;

/** Finds the rows that were written since an earlier moment, by the transaction in their xmin. */
public final class SinceSql {
  /** More transactions than can commit while one batch begins. */
  private static final int LEAD = 1 << 28;

  private SinceSql() {}

  /**
   * Returns a condition for use under a snapshot: that transaction {@code horizon} or a later one
   * wrote the row. The cast to oid makes the negative age of a long-frozen row a large one.
   */
  public static String written(String xmin, long horizon) {
    return "age(%s)::oid <= %s::oid".formatted(xmin, age(horizon));
  }

  /**
   * Returns the {@link #written} condition for use with no snapshot. A transaction counts ages from
   * its first call of age(), so a row that is written after that call has a negative age too.
   */
  public static String writtenByNow(long horizon) {
    return "age(xmin) BETWEEN -%d AND %s AND (age(xmin) >= 0 OR age(xmin) >= age(pg_snapshot_xmax(pg_current_snapshot())::xid))"
        .formatted(LEAD, age(horizon));
  }

  /**
   * Finds the relations whose rows joined a table since the horizon with their old xmin: each
   * partition or child that was attached, and all of them if the table was renamed. A rename shows
   * as a new version of the table's row in pg_type, which otherwise only a new owner causes.
   *
   * @param schemasChanged whether a schema may have been renamed. Its row in pg_namespace alone
   *     cannot tell, since a GRANT rewrites that too.
   */
  public static String arrivals(long table, long horizon, boolean schemasChanged) {
    return """
        WITH RECURSIVE tree (oid, renamed, attached) AS (
          SELECT typrelid, %2$s OR %4$s AND %5$s, false FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
            WHERE t.oid = (SELECT reltype FROM pg_class WHERE oid = %1$d)
          UNION SELECT inhrelid, renamed, attached OR %3$s FROM tree JOIN pg_inherits i ON inhparent = tree.oid)
        SELECT oid, attached FROM tree WHERE renamed OR attached"""
        .formatted(
            table,
            written("t.xmin", horizon),
            written("i.xmin", horizon),
            schemasChanged,
            written("n.xmin", horizon));
  }

  /** Returns a digest of the names of the schemas up to an oid, and the greatest of those oids. */
  public static String schemas(long newest) {
    return "SELECT max(oid::int8) AS newest, encode(sha256(string_agg(oidsend(oid) || textsend(nspname), '' ORDER BY oid)), 'hex') AS digest FROM pg_namespace WHERE oid::int8 <= %d AND nspname !~ '^pg_(toast_)?temp_'"
        .formatted(newest);
  }

  /**
   * Fails a batch that is retried after a failover, since the new primary may reuse transaction
   * ids. With no timeline, any restart counts.
   */
  public static String sameHistory(Moment since) {
    return RaiseSql.when(
        since.hasTimeline()
            ? MomentSql.TIMELINE + " <> " + since.timeline()
            : MomentSql.RUNNING_SINCE + " <> " + since.runningSince(),
        Kind.CHANGED,
        "the token in changedSince no longer tells what has changed: "
            + (since.hasTimeline() ? Moment.ReloadReason.TIMELINE : Moment.ReloadReason.RESTART));
  }

  public static String age(long transaction) {
    return "age('%d'::xid)".formatted(transaction & 0xFFFFFFFFL);
  }
}
