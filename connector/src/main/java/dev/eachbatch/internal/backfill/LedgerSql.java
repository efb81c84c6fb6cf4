package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Cut;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The statements for one backfill in the ledger.
 *
 * @param schema quoted
 * @param name the backfill's
 */
public record LedgerSql(String schema, String table, String name) implements Serializable {
  static final int VERSION = 3;
  static final String SUFFIX = "_partitions";

  /** The columns that say what a backfill does. */
  static final List<String> DEFINITION =
      List.of("table_name", "key", "work", "work_sql", "where_sql", "index_where_sql");

  String backfills() {
    return schema + "." + Quote.name(table);
  }

  /** Gives an entry of version 1 what it lacks. */
  String upgrade(String id, long tableOid, int partitions) {
    return "UPDATE %s SET version = %d, table_id = %s, partitions = %d%s AND id = %s AND partitions IS NULL"
        .formatted(backfills(), VERSION, tableOid, partitions, named(), Quote.text(id));
  }

  /** For a user to run: it takes the table that now has the name for the one that had it. */
  String adopt(String tableName) {
    return "UPDATE " + backfills() + " SET table_id = " + Quote.text(tableName) + named();
  }

  /**
   * Enters a backfill with its partitions, and the rows of each; unless another runner just has.
   * With no table's oid, it is of version 1.
   */
  String enter(
      List<String> definition, String zone, Map<Range, Long> ranges, Optional<Long> tableOid) {
    String entered =
        "INSERT INTO %s (name, version, %s, time_zone%s) VALUES (%s, %d, %s, %s%s) ON CONFLICT (name) DO NOTHING"
            .formatted(
                backfills(),
                String.join(", ", DEFINITION),
                tableOid.isPresent() ? ", table_id, partitions" : "",
                Quote.text(name),
                tableOid.isPresent() ? VERSION : 1,
                definition.stream().map(Quote::text).collect(joining(", ")),
                Quote.text(zone),
                tableOid.map(oid -> ", " + oid + ", " + ranges.size()).orElse(""));
    List<String> rows = new ArrayList<>();
    ranges.forEach((range, planned) -> rows.add(row(rows.size(), range, planned)));
    boolean branches = ranges.keySet().stream().anyMatch(Range.InBranch.class::isInstance);
    return rows.isEmpty()
        ? entered
        : """
        WITH entered AS (%s RETURNING name)
        INSERT INTO %s (name, partition, start_key, next_key, end_key, end_included, planned_rows%s)
        SELECT * FROM entered, (VALUES %s) planned"""
            .formatted(entered, partitions(), branches ? ", branch" : "", String.join(", ", rows));
  }

  private static String row(int number, Range range, long planned) {
    Range.Keys keys = (Range.Keys) range.inner();
    String branch =
        range instanceof Range.InBranch part
            ? ", "
                + Quote.array(
                    List.of(part.branch().table(), part.branch().slot(), part.branch().condition()),
                    "text")
            : "";
    return "(%s, %s, %s, %s, %s, %s%s)"
        .formatted(
            number,
            key(keys.from()),
            key(keys.from()),
            key(keys.to()),
            keys.to() instanceof RangeEnd.Boundary end && end.after(),
            planned,
            branch);
  }

  /** Whatever columns a later version has, this finds its number. */
  String version() {
    return "SELECT version FROM " + backfills() + named();
  }

  /** A row for each partition, or one with NULLs if the backfill has none. */
  String read() {
    return read("");
  }

  String read(int partition) {
    return read(" AND partition = " + partition);
  }

  /** Returns a row if the table's first row was there before the entry was last written. */
  String olderRow(String tableName) {
    return "SELECT FROM (SELECT xmin AS born FROM %s LIMIT 1) first_row, %s%s AND age(xmin) BETWEEN 0 AND age(born) - 1"
        .formatted(tableName, backfills(), named());
  }

  /** Locks a table against renaming, and then returns a row if the name is that table's. */
  static List<String> sameTable(String tableName, long oid) {
    return List.of(
        "SELECT FROM ONLY " + tableName + " WHERE false",
        "SELECT WHERE to_regclass(%s) = '%s'::oid".formatted(Quote.text(tableName), oid));
  }

  /** Returns the transaction's id, unless another runner has the partition. */
  String lock(int partition) {
    return "SELECT pg_current_xact_id() FROM "
        + partitions()
        + at(partition)
        + " FOR UPDATE SKIP LOCKED";
  }

  /** Moves a partition past a batch. It fails in any transaction but the one that locked it. */
  String advance(
      int partition,
      String transaction,
      Cut<Range.Keys> cut,
      long scanned,
      long changed,
      Optional<String> pace,
      boolean timed) {
    return """
        UPDATE %s SET next_key = %s, done = CASE WHEN pg_current_xact_id() = %s THEN %s END,
          scanned_rows = scanned_rows + %s, changed_rows = changed_rows + %s, batches = batches + 1,
          %s, updated_at = clock_timestamp()%s"""
        .formatted(
            partitions(),
            key(cut.batch().to()),
            Quote.text(transaction),
            cut.rest().isEmpty(),
            scanned,
            changed,
            noting(pace, timed),
            at(partition));
  }

  /**
   * Says why a partition waits, or all do; and if it is {@code timed}, since when, whatever the
   * figures in the reason. It passes over those at work.
   */
  String waiting(Optional<Integer> partition, Optional<String> reason, boolean timed) {
    String value = reason.map(Quote::text).orElse("NULL");
    return "UPDATE %s SET %s%s AND partition IN (SELECT partition FROM %s%s AND waiting IS DISTINCT FROM %s FOR UPDATE SKIP LOCKED)"
        .formatted(
            partitions(),
            noting(reason, timed),
            named(),
            partitions(),
            partition.map(this::at).orElse(named()),
            value);
  }

  String paused(boolean paused) {
    return "UPDATE " + backfills() + " SET paused = " + paused + named();
  }

  String error(String id, Optional<String> error) {
    return "UPDATE "
        + backfills()
        + " SET error = "
        + error.map(Quote::text).orElse("NULL")
        + named()
        + " AND id = "
        + Quote.text(id);
  }

  /** Waits for a partition's batch, if one is running. */
  String await(int partition) {
    return "SELECT FROM " + partitions() + at(partition) + " FOR SHARE";
  }

  String delete() {
    return "DELETE FROM " + backfills() + named();
  }

  /** Unless another runner has just begun it anew. */
  String delete(String id) {
    return delete() + " AND id = " + Quote.text(id);
  }

  /** Adds to the options that are tuned. An empty value takes one back. */
  String tune(String json) {
    return "UPDATE %s SET tuning = (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each_text(tuning || %s) WHERE value <> '')%s"
        .formatted(backfills(), Quote.text(json), named());
  }

  /** Says that a runner lives, and how many rows it scans in a second; or that it has ended. */
  String beat(String id, Optional<Double> rate) {
    return "UPDATE %s SET seen_at = %s, rows_per_second = %s%s AND id = %s"
        .formatted(
            backfills(),
            rate.isPresent() ? "now()" : "NULL",
            rate.orElse(0.0),
            named(),
            Quote.text(id));
  }

  /** The names of all its backfills. */
  String names() {
    return "SELECT name FROM " + backfills() + " ORDER BY name";
  }

  private static String noting(Optional<String> reason, boolean timed) {
    String since =
        ", waiting_since = CASE WHEN translate(waiting, '0123456789', '') = translate(%1$s, '0123456789', '') THEN waiting_since ELSE now() END";
    return ("waiting = %1$s" + (timed && reason.isPresent() ? since : ""))
        .formatted(reason.map(Quote::text).orElse("NULL"));
  }

  private String read(String condition) {
    return """
        SELECT b.*, to_regclass(table_name) AS table_now, partition, %s, %s, %s, end_included, done,
          planned_rows, scanned_rows, changed_rows, batches, waiting, to_jsonb(p) ->> 'branch' AS branch, to_jsonb(p) ->> 'sweep' AS sweep, to_jsonb(p) -> 'sweep' -> 'unchecked' = 'true' AS unchecked,
          %s AS created_millis, %s AS updated_millis, %s AS waiting_millis, %s AS seen_millis,
          (extract(epoch FROM clock_timestamp()) * 1000)::int8 AS clock
        FROM %s b LEFT JOIN %s p USING (name)%s%s ORDER BY partition"""
        .formatted(
            json("start_key"),
            json("next_key"),
            json("end_key"),
            millis("created_at"),
            millis("updated_at"),
            millis("to_jsonb(p) ->> 'waiting_since'"),
            millis("to_jsonb(b) ->> 'seen_at'"),
            backfills(),
            partitions(),
            named(),
            condition);
  }

  static String millis(String time) {
    return "(extract(epoch FROM (%s)::timestamptz) * 1000)::int8".formatted(time);
  }

  /** An array of arrays is no key's values. */
  private static String json(String column) {
    return "CASE WHEN array_ndims(%1$s) > 1 THEN '[]' ELSE to_json(%1$s) END AS %1$s"
        .formatted(column);
  }

  String partitions() {
    return sibling(SUFFIX);
  }

  String sibling(String suffix) {
    return schema + "." + Quote.name(table + suffix);
  }

  String named() {
    return " WHERE name = " + Quote.text(name);
  }

  /** A further condition: that the backfill has not been restarted or amended. */
  String hasId(String id) {
    return " AND (SELECT id FROM %s%s) = %s".formatted(backfills(), named(), Quote.text(id));
  }

  String at(int partition) {
    return named() + " AND partition = " + partition;
  }

  static String key(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary
        ? Quote.array(boundary.values(), "text")
        : "NULL::text[]";
  }
}
