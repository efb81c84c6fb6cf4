package dev.eachbatch.internal.stream;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.SnapshotSql;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.List;
import java.util.stream.IntStream;

/** Builds the queries that find what could commit a row behind a stream, or already has. */
final class StreamSql {

  private StreamSql() {}

  /**
   * Selects the sequence that fills a column, as a default or an identity. The flag {@code plain}
   * says that the column stores the sequence's values unchanged.
   */
  static String sequence(String table, String column) {
    return """
        SELECT s.seqrelid, s.seqrelid::regclass::text AS name, s.seqcache, s.seqincrement,
          pg_relation_filenode(s.seqrelid) AS file, s::text AS definition,
          CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
            AND (SELECT relpersistence = 'p' OR NOT pg_is_in_recovery() FROM pg_class WHERE oid = s.seqrelid)
            THEN pg_sequence_last_value(s.seqrelid) END AS last,
          NOT EXISTS (SELECT FROM pg_attrdef f WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum
            AND pg_get_expr(f.adbin, f.adrelid) NOT LIKE 'nextval(%%::regclass)') AS plain
        FROM pg_attribute a, pg_sequence s
        WHERE a.attrelid = %s::regclass AND a.attname = %s AND s.seqrelid IN (
          SELECT d.refobjid FROM pg_attrdef f JOIN pg_depend d
            ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.refclassid = 'pg_class'::regclass
          WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum
          UNION ALL
          SELECT d.objid FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.deptype = 'i'
            AND d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum)"""
        .formatted(Quote.text(table), Quote.text(column));
  }

  /**
   * Selects the open transactions that have drawn from the sequence or written to the table. Each
   * of them holds a RowExclusiveLock until it ends.
   */
  static String writers(String table, long sequence) {
    return CatalogSql.tree(Quote.text(table) + "::regclass::oid")
        + """
        SELECT DISTINCT virtualtransaction AS id, pid FROM pg_locks
        WHERE locktype = 'relation' AND mode = 'RowExclusiveLock' AND pid IS NOT NULL
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND (relation = '%d' OR relation IN (TABLE tree)) AND NOT pg_is_in_recovery()"""
            .formatted(sequence);
  }

  /**
   * Selects all open transactions of the database's users. A transaction counts before it has
   * written anything, since its now() is already fixed. Only pg_locks shows those to every role.
   */
  static String everyone() {
    return """
        SELECT l.virtualtransaction AS id, l.pid, split_part(l.virtualxid, '/', 2) AS serial,
          (extract(epoch FROM a.xact_start) * 1e6)::int8 AS began, (extract(epoch FROM clock_timestamp()) * 1e6)::int8 AS clock
        FROM pg_locks l JOIN pg_stat_activity a USING (pid)
        WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction
          AND l.pid <> pg_backend_pid() AND a.datname = current_database() AND a.usesysid IS NOT NULL
          AND NOT starts_with(a.application_name, %s) AND NOT pg_is_in_recovery()"""
        .formatted(Quote.text(SnapshotSql.HOLDER));
  }

  static String prepared() {
    return "SELECT transaction::text AS id, gid FROM pg_prepared_xacts WHERE database = current_database() AND NOT pg_is_in_recovery()";
  }

  /** Selects the oid that the table's name has now, and whether logical replication fills it. */
  static String state(String table) {
    String oid = Quote.text(table) + "::regclass::oid";
    return CatalogSql.tree(oid)
        + """
        SELECT %1$s AS oid, pg_snapshot_xmin(pg_current_snapshot()) AS xmin, EXISTS (SELECT FROM pg_subscription_rel
          WHERE srrelid IN (TABLE tree UNION SELECT relid FROM pg_partition_ancestors(%1$s))) AS subscribed"""
            .formatted(oid);
  }

  /**
   * Selects the first keys of a range, in the order of the walk.
   *
   * @param also more select-list items, starting with a comma
   */
  static String last(WalkSql backward, Range.Keys range, int rows, String also) {
    return "SELECT * FROM (%s) pieces%s LIMIT %d"
        .formatted(
            backward.rows(range, rows, also),
            KeySql.orderBy(KeySql.renamed(backward.key().columns(), "k")),
            rows);
  }

  /** Tests whether a row was written by the given transaction or a later one. */
  static String writtenSince(long xid) {
    return "age(xmin) BETWEEN 0 AND age('%d'::xid8::xid)".formatted(xid);
  }

  /** Selects the key values, to get them in PostgreSQL's own spelling. */
  static String normalize(Key key, List<String> values) {
    return IntStream.range(0, values.size())
        .mapToObj(i -> Quote.value(values.get(i), key.columns().get(i).type()))
        .collect(joining(", ", "SELECT ", ""));
  }
}
