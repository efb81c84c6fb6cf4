package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.stream.Stream;

/**
 * The ledger's tables, which are a released format. Version 1 lacks the columns that are added
 * here.
 */
record LedgerLayout(LedgerSql ledger) {
  private static final List<String> BACKFILL_COLUMNS =
      List.of(
          "table_id regclass",
          "partitions int",
          "failed_rows bigint NOT NULL DEFAULT 0",
          "retried_rows bigint NOT NULL DEFAULT 0",
          "amendments int NOT NULL DEFAULT 0",
          "seen_at timestamptz",
          "rows_per_second float8 NOT NULL DEFAULT 0",
          "tuning jsonb NOT NULL DEFAULT '{}'");
  private static final List<String> PARTITION_COLUMNS =
      List.of("branch text[]", "waiting_since timestamptz", "sweep jsonb");

  /** IF NOT EXISTS alone fails when two runners get there at once. */
  static final String ALONE = "SELECT pg_advisory_xact_lock(hashtext('eachbatch ledger'))";

  /**
   * Something that a ledger may lack.
   *
   * @param check returns a row if it has it
   * @param statements add it, each in a transaction of its own: a batch locks the tables in either
   *     order
   */
  record Addition(String check, List<String> statements) {}

  /** The ledgers of this name that the role may read, in any schema. */
  static String schemas(String table) {
    return """
        SELECT quote_ident(n.nspname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = %s AND c.relkind = 'r' AND has_table_privilege(c.oid, 'SELECT')
          AND has_schema_privilege(n.oid, 'USAGE') ORDER BY 1"""
        .formatted(Quote.text(table));
  }

  /** Returns a row if there is a ledger. */
  String exists() {
    return exists(ledger.backfills());
  }

  /** Returns a row if the role may create one. */
  String mayCreate() {
    return "SELECT WHERE has_schema_privilege(to_regnamespace(%s), 'CREATE')"
        .formatted(Quote.text(ledger.schema()));
  }

  /**
   * Returns a row if a role that is not its owner may write to it. Or also, if the owner lacks this
   * role's rights.
   */
  String shared(boolean orOwner) {
    return """
        SELECT FROM pg_class c WHERE oid = %s AND ((%s AND NOT pg_has_role(relowner, current_user, 'MEMBER'))
          OR EXISTS (SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) lists, aclexplode(lists.relacl)
            WHERE grantee <> relowner AND privilege_type IN ('INSERT', 'UPDATE', 'TRIGGER')))"""
        .formatted(CatalogSql.oid(ledger.backfills()), orOwner);
  }

  /**
   * Returns the publications that would send a change of the ledger's tables to a subscriber. With
   * no slot of pgoutput in the database, and no standby that could have one, there is no
   * subscriber, and a later one copies the schema first. Version 14 has no
   * pg_publication_namespace, so that is found through pg_depend.
   */
  String publications() {
    return """
      SELECT quote_ident(p.pubname) AS name, p.puballtables FROM pg_publication p
      WHERE EXISTS (SELECT FROM pg_replication_slots
          WHERE slot_type = 'physical' OR plugin = 'pgoutput' AND database = current_database())
        AND (p.puballtables
          OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = %s)
          OR EXISTS (SELECT FROM pg_depend own JOIN pg_depend schema USING (classid, objid)
            WHERE own.refclassid = 'pg_publication'::regclass AND own.refobjid = p.oid
              AND schema.refclassid = 'pg_namespace'::regclass AND schema.refobjid = to_regnamespace(%s)))
      ORDER BY 1"""
        .formatted(CatalogSql.oid(ledger.backfills()), Quote.text(ledger.schema()));
  }

  /**
   * The statements that make all of a ledger, with the tables that are otherwise made when first
   * needed.
   */
  List<String> whole() {
    return Stream.of(create(), failures().statements(), amendments().statements())
        .flatMap(List::stream)
        .toList();
  }

  List<String> create() {
    return List.of(
        """
        CREATE TABLE IF NOT EXISTS %s (
          name text PRIMARY KEY, version int NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
          table_name text NOT NULL, key text NOT NULL, work text NOT NULL, work_sql text NOT NULL,
          where_sql text NOT NULL, index_where_sql text NOT NULL, time_zone text NOT NULL,
          paused boolean NOT NULL DEFAULT false, error text, created_at timestamptz NOT NULL DEFAULT now(),
          %s)"""
            .formatted(ledger.backfills(), String.join(", ", BACKFILL_COLUMNS)),
        """
        CREATE TABLE IF NOT EXISTS %s (
          name text REFERENCES %s ON DELETE CASCADE, partition int,
          start_key text[], next_key text[], end_key text[], end_included boolean NOT NULL,
          done boolean NOT NULL DEFAULT false, planned_rows bigint NOT NULL,
          scanned_rows bigint NOT NULL DEFAULT 0, changed_rows bigint NOT NULL DEFAULT 0,
          batches bigint NOT NULL DEFAULT 0, waiting text, updated_at timestamptz NOT NULL DEFAULT now(),
          %s, PRIMARY KEY (name, partition))"""
            .formatted(
                ledger.partitions(), ledger.backfills(), String.join(", ", PARTITION_COLUMNS)));
  }

  /** The columns of version 2. The one that is looked for comes last. */
  Addition columns() {
    return new Addition(
        "SELECT FROM pg_attribute WHERE attrelid = %s AND attname = 'tuning'"
            .formatted(CatalogSql.oid(ledger.backfills())),
        List.of(
            add(ledger.partitions(), PARTITION_COLUMNS),
            add(ledger.backfills(), BACKFILL_COLUMNS)));
  }

  /** A row is known by the batch that has passed it. */
  Addition failures() {
    return table(
        new FailureSql(ledger).table(),
        "partition int, batch bigint, key text[] NOT NULL, error text NOT NULL, sql_state text NOT NULL, failed_at timestamptz NOT NULL DEFAULT now(), mended_at timestamptz, mended_after_amendment int, PRIMARY KEY (name, partition, batch)");
  }

  Addition amendments() {
    return table(
        new AmendmentSql(ledger).table(),
        "amendment int, partition int, from_key text[], to_key text[], to_included boolean NOT NULL, work text NOT NULL, work_sql text NOT NULL, where_sql text NOT NULL, amended_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (name, partition, amendment)");
  }

  private Addition table(String name, String columns) {
    return new Addition(
        exists(name),
        List.of(
            "CREATE TABLE IF NOT EXISTS %s (name text REFERENCES %s ON DELETE CASCADE, %s)"
                .formatted(name, ledger.backfills(), columns)));
  }

  private static String add(String table, List<String> columns) {
    return columns.stream()
        .collect(
            joining(", ADD IF NOT EXISTS ", "ALTER TABLE " + table + " ADD IF NOT EXISTS ", ""));
  }

  private static String exists(String table) {
    return "SELECT WHERE %s IS NOT NULL".formatted(CatalogSql.oid(table));
  }
}
