package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * The relations of a database, as one snapshot shows them.
 *
 * @param columns lists the columns of some tables, by oid. A table with none is left out.
 */
public record DatabaseCatalog(
    List<ListedRelation> relations, Function<List<Long>, Map<Long, List<ListedColumn>>> columns) {
  /**
   * Lists each relation outside the system schemas. TimescaleDB's chunks are read through their
   * parents. A ledger may have any name, so it is known by its columns, and its side tables by
   * their foreign key or their name.
   */
  private static final String RELATIONS =
      """
      WITH ledgers AS MATERIALIZED (
        SELECT attrelid FROM pg_attribute WHERE attname IN ('table_name', 'work_sql', 'index_where_sql')
        GROUP BY 1 HAVING count(*) = 3)
      SELECT c.oid, n.nspname, c.relname, format('%%I.%%I', n.nspname, c.relname) AS sql, c.relkind,
        c.relispopulated,
        c.relkind = 'r' AND c.relpersistence = 'u' AND pg_is_in_recovery() AS only_on_primary, pg_table_is_visible(c.oid) AS visible,
        c.relrowsecurity AND row_security_active(c.oid) AS policed, current_database() AS database,
        c.relname ~ '%s|^eachbatch_commits$' OR c.oid IN (TABLE ledgers) OR c.oid IN (
          SELECT conrelid FROM pg_constraint WHERE confrelid IN (TABLE ledgers) AND confdeltype = 'c'
          UNION ALL SELECT moves.oid FROM pg_class ledger JOIN pg_class moves USING (relnamespace)
          WHERE ledger.oid IN (TABLE ledgers) AND moves.relname = (ledger.relname || '_moves')::name) AS own,
        to_json(ARRAY(SELECT inhparent::text FROM pg_inherits
          WHERE inhrelid = c.oid AND NOT inhdetachpending)) AS parents
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$|_timescaledb_)'
      ORDER BY n.nspname, c.relname"""
          .formatted(StagingTable.NAMES);

  private static final String COLUMNS =
      """
      SELECT a.attrelid, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod) AS type,
        to_json(CASE WHEN a.attgenerated = '' THEN '{}' ELSE ARRAY(
          %s SELECT DISTINCT own.attname::text FROM tree
          JOIN pg_attribute g ON g.attrelid = tree.oid AND g.attname = a.attname
          JOIN pg_attrdef d ON d.adrelid = tree.oid AND d.adnum = g.attnum
          CROSS JOIN regexp_matches(d.adbin::text, ':varattno ([0-9]+)', 'g') found
          JOIN pg_attribute own ON own.attrelid = tree.oid AND own.attnum = found[1]::int) END) AS sources,
        has_schema_privilege(c.relnamespace, 'USAGE')
          AND has_column_privilege(a.attrelid, a.attnum, 'SELECT') AS readable
      FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
      WHERE a.attrelid = ANY (%s) AND a.attnum > 0 AND NOT a.attisdropped
      ORDER BY a.attrelid, a.attnum""";

  /**
   * A column, as pg_attribute lists it.
   *
   * @param sources the columns that a generated one is computed from, in the table or any partition
   */
  record ListedColumn(
      String name, long number, String type, List<String> sources, boolean readable) {
    private static ListedColumn of(TextRow row) {
      // The privilege is NULL for a table that was dropped after the snapshot, which fails later.
      boolean readable = row.find("readable").isEmpty() || row.flag("readable");
      return new ListedColumn(
          row.text("attname"),
          row.number("attnum"),
          row.text("type"),
          row.list("sources"),
          readable);
    }
  }

  public static DatabaseCatalog read(Session session) {
    return new DatabaseCatalog(
        session.rows(RELATIONS).stream().map(ListedRelation::of).toList(),
        tables -> readColumns(session, tables));
  }

  private static Map<Long, List<ListedColumn>> readColumns(Session session, List<Long> tables) {
    String sql = COLUMNS.formatted(CatalogSql.tree("a.attrelid"), Quote.array(tables, "oid"));
    return session.rows(sql).stream()
        .collect(groupingBy(row -> row.number("attrelid"), mapping(ListedColumn::of, toList())));
  }
}
