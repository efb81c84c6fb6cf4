package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The ledger's tables, which are a stored format. Later versions have only added tables and
 * columns, so an earlier ledger is upgraded by adding what it lacks.
 *
 * @param present the column names of each of the ledger's tables that exists, by its suffix
 */
record LedgerLayout(LedgerSql ledger, Map<String, Set<String>> present) {
  /** Serializes changes of the layout: IF NOT EXISTS alone fails when two runners race. */
  static final String LOCK = "SELECT pg_advisory_xact_lock(hashtext('eachbatch ledger'))";

  /** One of the ledger's tables. The constants are in the order in which they can be created. */
  enum LedgerTable {
    BACKFILLS(
        "",
        "name",
        """
        name text, version int NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid(),
        table_name text NOT NULL, key text NOT NULL, work text NOT NULL, work_sql text NOT NULL,
        where_sql text NOT NULL, index_where_sql text NOT NULL, time_zone text NOT NULL,
        paused boolean NOT NULL DEFAULT false, error text, created_at timestamptz NOT NULL DEFAULT now(),
        table_id regclass, partitions int, failed_rows bigint NOT NULL DEFAULT 0,
        retried_rows bigint NOT NULL DEFAULT 0, amendments int NOT NULL DEFAULT 0, seen_at timestamptz,
        rows_per_second float8 NOT NULL DEFAULT 0, tuning jsonb NOT NULL DEFAULT '{}',
        unchecked boolean NOT NULL DEFAULT false, second_pass boolean NOT NULL DEFAULT false,
        watch jsonb, reloaded text, counted boolean NOT NULL DEFAULT false"""),
    PARTITIONS(
        "_partitions",
        "name, partition",
        """
        name text, partition int, start_key text[], next_key text[], end_key text[],
        end_included boolean NOT NULL, done boolean NOT NULL DEFAULT false, planned_rows bigint NOT NULL,
        scanned_rows bigint NOT NULL DEFAULT 0, changed_rows bigint NOT NULL DEFAULT 0,
        batches bigint NOT NULL DEFAULT 0, waiting text, updated_at timestamptz NOT NULL DEFAULT now(),
        branch text[], waiting_since timestamptz, last_snapshot text, last_xid bigint,
        checklist_end text[], checklist_rows text, checklist_open text,
        missed_rows bigint NOT NULL DEFAULT 0"""),
    CENSUS(
        "_census",
        "name, partition, batch",
        "name text, partition int, batch bigint, marks bytea NOT NULL"),
    FAILURES(
        "_failures",
        "name, partition, batch",
        """
        name text, partition int, batch bigint, key text[] NOT NULL, error text NOT NULL,
        sql_state text NOT NULL, failed_at timestamptz NOT NULL DEFAULT now(), mended_at timestamptz,
        mended_after_amendment int, tries int"""),
    AMENDMENTS(
        "_amendments",
        "name, partition, amendment",
        """
        name text, amendment int, partition int, from_key text[], to_key text[],
        to_included boolean NOT NULL, work text NOT NULL, work_sql text NOT NULL,
        where_sql text NOT NULL, amended_at timestamptz NOT NULL DEFAULT now()"""),
    /**
     * This table has no foreign key, since rows that have left the table must outlast a restart.
     */
    MOVES(
        "_moves",
        "file, batch",
        """
        file text, batch bigint, name text NOT NULL, folder text NOT NULL,
        closed boolean NOT NULL DEFAULT false, first_row int NOT NULL DEFAULT 0, moved bytea""");

    final String suffix;
    private final String primaryKey;
    private final String columns;

    LedgerTable(String suffix, String primaryKey, String columns) {
      this.suffix = suffix;
      this.primaryKey = primaryKey;
      this.columns = columns;
    }

    private List<String> columns() {
      return List.of(columns.split(",\\s", -1));
    }
  }

  static LedgerLayout read(Session session, LedgerSql ledger) {
    String tables =
        Stream.of(LedgerTable.values())
            .map(
                table ->
                    "(%s, %s)"
                        .formatted(Quote.text(table.suffix), CatalogSql.oid(ledger.name(table))))
            .collect(joining(", "));
    String query =
        "SELECT suffix, attname FROM (VALUES %s) ledger (suffix, oid) JOIN pg_attribute ON attrelid = ledger.oid"
            .formatted(tables);
    return new LedgerLayout(
        ledger,
        session.rows(query).stream()
            .collect(
                groupingBy(
                    row -> row.text("suffix"),
                    Collectors.mapping(row -> row.text("attname"), toSet()))));
  }

  /** Returns the schemas that have a ledger of this name which the role may read. */
  static String schemas(String table) {
    return """
        SELECT quote_ident(n.nspname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = %s AND c.relkind = 'r' AND has_table_privilege(c.oid, 'SELECT')
          AND has_schema_privilege(n.oid, 'USAGE') ORDER BY 1"""
        .formatted(Quote.text(table));
  }

  boolean exists() {
    return present.containsKey(LedgerTable.BACKFILLS.suffix);
  }

  /** The statements that create or complete the ledger; none if it has the current layout. */
  List<String> upgrade() {
    List<String> statements = new ArrayList<>();
    for (LedgerTable table : LedgerTable.values()) {
      List<String> missing =
          table.columns().stream().filter(column -> !has(table, column)).toList();
      if (!present.containsKey(table.suffix)) {
        String reference =
            table == LedgerTable.BACKFILLS || table == LedgerTable.MOVES
                ? ""
                : ", FOREIGN KEY (name) REFERENCES %s ON DELETE CASCADE"
                    .formatted(ledger.backfills());
        statements.add(
            "CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s)%s)"
                .formatted(
                    ledger.name(table), String.join(", ", missing), table.primaryKey, reference));
      } else if (!missing.isEmpty()) {
        statements.add(
            "ALTER TABLE %s ADD IF NOT EXISTS %s"
                .formatted(ledger.name(table), String.join(", ADD IF NOT EXISTS ", missing)));
      }
    }
    return statements;
  }

  /**
   * A subquery that shows a table as it would be after the upgrade, for readers that may not write.
   */
  String upgraded(LedgerTable table) {
    List<String> outputs = new ArrayList<>();
    for (String column : table.columns()) {
      List<String> words = List.of(column.split(" ", -1));
      String value = words.contains("DEFAULT") ? words.get(words.size() - 1) : "NULL";
      outputs.add(
          has(table, column)
              ? words.get(0)
              : "%s::%s AS %s".formatted(value, words.get(1), words.get(0)));
    }
    return "(SELECT %s FROM %s)".formatted(String.join(", ", outputs), ledger.name(table));
  }

  private boolean has(LedgerTable table, String column) {
    return present
        .getOrDefault(table.suffix, Set.of())
        .contains(column.substring(0, column.indexOf(' ')));
  }
}
