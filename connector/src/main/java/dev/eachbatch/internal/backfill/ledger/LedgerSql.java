package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.ledger.LedgerLayout.LedgerTable;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * The statements on one backfill's own row in the ledger. Those that take an id do nothing to a
 * backfill that has been restarted or amended since.
 *
 * @param schema the ledger's schema, quoted
 * @param table the ledger's first table, not quoted
 * @param name the backfill's name
 */
public record LedgerSql(String schema, String table, String name) implements Serializable {
  static final int VERSION = 3;

  /** The columns that say what a backfill does. */
  static final List<String> DEFINITION =
      List.of("table_name", "key", "work", "work_sql", "where_sql", "index_where_sql");

  /**
   * Enters a backfill with its partitions and their planned rows, unless another runner just has.
   */
  String enter(
      StoredDefinition definition,
      String zone,
      long tableOid,
      boolean counted,
      Map<Range, Long> ranges) {
    String entered =
        "INSERT INTO %s (name, version, %s, time_zone, table_id, partitions, unchecked, counted) VALUES (%s, %d, %s, %s, %d, %d, %s, %s) ON CONFLICT (name) DO NOTHING"
            .formatted(
                backfills(),
                String.join(", ", DEFINITION),
                Quote.text(name),
                VERSION,
                definition.values().stream().map(Quote::text).collect(joining(", ")),
                Quote.text(zone),
                tableOid,
                ranges.size(),
                !ranges.isEmpty(),
                counted && !ranges.isEmpty());
    List<String> rows = new ArrayList<>();
    ranges.forEach((range, planned) -> rows.add(partition(rows.size()).values(range, planned)));
    return rows.isEmpty()
        ? entered
        : """
        WITH entered AS (%s RETURNING name)
        INSERT INTO %s (name, partition, start_key, next_key, end_key, end_included, planned_rows, branch)
        SELECT * FROM entered, (VALUES %s) planned"""
            .formatted(entered, partitions(), String.join(", ", rows));
  }

  /** Gives an entry of an earlier version what it lacks. */
  String upgrade(LedgerEntry entry, long tableOid) {
    return set(
            entry.id(),
            "version = %d, table_id = coalesce(table_id, '%d'), partitions = %d, unchecked = %s"
                .formatted(VERSION, tableOid, entry.partitions().size(), !entry.done()))
        + " AND version < "
        + VERSION;
  }

  /** Returns the entry's version, whatever other columns that version has. */
  String version() {
    return "SELECT version FROM " + backfills() + named();
  }

  /** Returns a row for each partition, or one with NULLs if the backfill has none. */
  public String read() {
    return read(backfills(), partitions());
  }

  /** The large columns (watch and checklist_rows) are left out: few readers need them. */
  String read(String backfills, String partitions) {
    return """
        SELECT id, version, %s, time_zone, paused, error, partitions, failed_rows, retried_rows, rows_per_second, tuning,
          unchecked, second_pass, reloaded, counted, watch IS NOT NULL AS watched, table_id, to_regclass(table_name) AS table_now,
          partition, %s, end_included, done, planned_rows, scanned_rows, changed_rows, batches, waiting,
          to_json(branch) AS branch, last_snapshot, last_xid, checklist_open, missed_rows, %s, %s AS clock
        FROM %s b LEFT JOIN %s p USING (name)%s"""
        .formatted(
            String.join(", ", DEFINITION),
            Stream.of("start_key", "next_key", "end_key", "checklist_end")
                // An array of arrays is no key, and is read as one with no values.
                .map(
                    "CASE WHEN array_ndims(%1$s) > 1 THEN '[]' ELSE to_json(%1$s) END AS %1$s"
                        ::formatted)
                .collect(joining(", ")),
            Stream.of("created_at", "updated_at", "waiting_since", "seen_at")
                .map(time -> millis(time) + " AS " + time)
                .collect(joining(", ")),
            millis("clock_timestamp()"),
            backfills,
            partitions,
            named());
  }

  /** Returns the names of all the backfills in the ledger. */
  String names() {
    return "SELECT name FROM " + backfills() + " ORDER BY name";
  }

  /** Returns a row if the table's first row was there before the entry was last written. */
  String olderRow(String tableName) {
    return "SELECT FROM (SELECT xmin AS born FROM %s LIMIT 1) first_row, %s%s AND age(xmin) BETWEEN 0 AND age(born) - 1"
        .formatted(tableName, backfills(), named());
  }

  /**
   * A condition on a row of the backfill's table: that it was written before the last progress was.
   */
  public String writtenBeforeProgress() {
    return "age(xmin) >= (SELECT min(age(p.xmin)) FROM %s p%s)".formatted(partitions(), named());
  }

  /**
   * Locks the entry against an amendment, a pause and other such lockers, and returns its state.
   */
  String lock() {
    return "SELECT pg_current_xact_id() AS xid, id, paused FROM %s%s FOR NO KEY UPDATE"
        .formatted(backfills(), named());
  }

  String paused(boolean paused) {
    return "UPDATE " + backfills() + " SET paused = " + paused + named();
  }

  /** Notes that the driver's last check has passed, which makes the backfill done. */
  String checked(String id) {
    return set(id, "unchecked = false, counted = false")
        + " AND NOT EXISTS (SELECT FROM %s%s AND (NOT done OR missed_rows > 0))"
            .formatted(partitions(), named());
  }

  /** Notes that a delete by pages goes through its pages again. */
  public String secondPass(String id) {
    return set(id, "second_pass = true") + " AND NOT second_pass";
  }

  /**
   * Notes that a runner lives, and how many rows it scans in a second; or, with no rate, that it
   * has ended.
   */
  public String heartbeat(String id, Optional<Double> rate) {
    return set(
        id,
        "seen_at = %s, rows_per_second = %s"
            .formatted(rate.isPresent() ? "now()" : "NULL", rate.orElse(0.0)));
  }

  /** Adds to the options that are tuned. An empty value takes one back. */
  String tune(Tuning tuning) {
    return "UPDATE %s SET tuning = (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each_text(tuning || %s) WHERE value <> '')%s"
        .formatted(backfills(), Quote.text(Json.write(tuning.values())), named());
  }

  /**
   * Gives the backfill other SQL, and records the ranges on which the old SQL has run. The
   * statements wait for the running batches. The backfill gets a new id, which stops the runners of
   * the old SQL.
   */
  List<String> amend(String id, StoredDefinition amended) {
    return List.of(
        "SELECT FROM %s%s ORDER BY partition FOR UPDATE".formatted(partitions(), named()),
        lock(),
        """
        INSERT INTO %1$s (name, amendment, partition, from_key, to_key, to_included, work, work_sql, where_sql)
        SELECT name, amendments + 1, partition, CASE WHEN found THEN to_key ELSE start_key END, next_key,
          done AND end_included, work, work_sql, where_sql
        FROM %2$s b JOIN %3$s p USING (name) LEFT JOIN LATERAL (
          SELECT true AS found, to_key FROM %1$s a WHERE a.name = b.name AND a.partition = p.partition
          ORDER BY amendment DESC LIMIT 1) earlier ON true%4$s"""
            .formatted(name(LedgerTable.AMENDMENTS), backfills(), partitions(), named(id)),
        set(
            id,
            "id = DEFAULT, amendments = amendments + 1, error = NULL, seen_at = NULL, work = %s, work_sql = %s, where_sql = %s"
                .formatted(
                    Quote.text(amended.work()),
                    Quote.text(amended.sql()),
                    Quote.text(amended.where()))));
  }

  /** For a user to run: the table that now has the name is taken for the one that had it. */
  String adopt(String tableName) {
    return "UPDATE " + backfills() + " SET table_id = " + Quote.text(tableName) + named();
  }

  /** For a user to run: the table's rows are taken for those that the backfill began on. */
  public String acceptReload() {
    return "UPDATE " + backfills() + " SET watch = '{}', reloaded = NULL" + named();
  }

  /** For a user to run: the rows that moved past the backfill are mended, and it is done. */
  public String acceptMoves() {
    return "WITH census AS (DELETE FROM %s%s) UPDATE %s SET reloaded = NULL, error = NULL, unchecked = false, counted = false%2$s"
        .formatted(name(LedgerTable.CENSUS), named(), backfills());
  }

  public LedgerPartitionSql partition(int number) {
    return new LedgerPartitionSql(this, number);
  }

  public FailureSql failures() {
    return new FailureSql(this);
  }

  public MissedSql missed(int partition) {
    return new MissedSql(this, partition);
  }

  public MoveSql moves() {
    return new MoveSql(this);
  }

  /** The error for a runner whose entry is gone, or has another id. */
  public EachBatchException restarted() {
    return Errors.changed(
        "Backfill \"%s\" was restarted, amended, or removed from %s, while it ran. Run it again, with its present SQL.",
        name, backfills());
  }

  String set(String id, String assignments) {
    return "UPDATE " + backfills() + " SET " + assignments + named(id);
  }

  String backfills() {
    return name(LedgerTable.BACKFILLS);
  }

  String partitions() {
    return name(LedgerTable.PARTITIONS);
  }

  String name(LedgerTable member) {
    return schema + "." + Quote.name(table + member.suffix);
  }

  String named() {
    return " WHERE name = " + Quote.text(name);
  }

  String named(String id) {
    return named() + " AND id = " + Quote.text(id);
  }

  static String millis(String time) {
    return "(extract(epoch FROM %s) * 1000)::int8".formatted(time);
  }

  static String key(RangeEnd edge) {
    return edge instanceof RangeEnd.Boundary boundary
        ? Quote.array(boundary.values(), "text")
        : "NULL::text[]";
  }

  static String text(Optional<String> value) {
    return value.map(Quote::text).orElse("NULL");
  }
}
