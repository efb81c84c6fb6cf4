package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.IntStream;

/** A table that holds a write's rows until they are published. Its name is new each time. */
public record StagingSql(String schema, String name) implements Serializable {

  /** A regular expression for their names, in Java and in SQL. */
  public static final String NAMES = "^eachbatch_staging_[0-9a-f]{32}$";

  private static final String COMMITS = "eachbatch_commits";

  /** Those that this role may drop, and whose driver has no connection. */
  static final String ORPHANS =
      """
      SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE relname ~ '%s' AND relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') AND has_schema_privilege(n.oid, 'USAGE')
        AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = relname::text)"""
          .formatted(NAMES);

  /** The rows that are to be published, as a FROM and a WHERE. */
  record Accepted(String table, String rows) {
    /** Those of one shape; in the DataFrame's order, if asked. */
    public String rows(int shape, boolean ordered) {
      return rows + " AND shape = " + shape + (ordered ? " ORDER BY place" : "");
    }
  }

  static StagingSql in(String schema) {
    return new StagingSql(
        schema, "eachbatch_staging_" + UUID.randomUUID().toString().replace("-", ""));
  }

  String sql() {
    return Quote.name(schema) + "." + Quote.name(name);
  }

  /**
   * The statements that begin a transaction by which others see that its driver lives. It has no
   * snapshot and no lock.
   */
  List<String> hold() {
    return List.of(
        "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY",
        "SET LOCAL idle_in_transaction_session_timeout = '10min'",
        "SET LOCAL application_name = " + Quote.text(name));
  }

  /**
   * Returns the SQL for the type of each value. A key has no modifier, which could round it to
   * another. An array of a domain takes none.
   */
  static String types(List<WriteSql.Value> values, int exact) {
    return IntStream.range(0, values.size())
        .mapToObj(
            i ->
                "(SELECT format_type(oid, CASE WHEN typmodin = 0 THEN -1 ELSE %d END) FROM pg_type WHERE oid = %s::regtype)"
                    .formatted(
                        i < exact ? -1 : values.get(i).modifier(),
                        Quote.text(values.get(i).sent().sql())))
        .collect(joining(", ", "SELECT ", ""));
  }

  /**
   * A row's own columns are followed by its task's attempt, its place in the DataFrame, and its
   * shape. Autovacuum would hold a lock that the publish cannot wait for.
   */
  String create(List<String> types) {
    return "CREATE UNLOGGED TABLE IF NOT EXISTS %s (%s, attempt int8, place int8, shape int8) WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off)"
        .formatted(
            sql(),
            IntStream.range(0, types.size())
                .mapToObj(i -> "c" + i + " " + types.get(i))
                .collect(joining(", ")));
  }

  String copy(boolean binary) {
    return "COPY %s FROM STDIN%s".formatted(sql(), binary ? " (FORMAT binary)" : "");
  }

  Accepted of(Collection<Long> attempts) {
    return new Accepted(
        sql(), " FROM %s WHERE attempt = ANY (%s)".formatted(sql(), Quote.array(attempts, "int8")));
  }

  String markPublished() {
    return DdlSql.comment("TABLE " + sql(), Optional.of("published"));
  }

  /** Returns whether it has that mark; or no row, if someone has dropped it. */
  String published() {
    return "SELECT obj_description(oid, 'pg_class') = 'published' AS published FROM pg_class WHERE oid = "
        + CatalogSql.oid(sql());
  }

  String drop() {
    return "DROP TABLE IF EXISTS " + sql();
  }

  /** Its layout is a stored format. */
  String createCommits() {
    return "CREATE TABLE IF NOT EXISTS %s (query_id text PRIMARY KEY, epoch bigint NOT NULL, table_name text NOT NULL, version int NOT NULL DEFAULT 1)"
        .formatted(commits());
  }

  /** Notes a stream's micro-batch, and returns a row unless that has been published before. */
  String commit(String query, long epoch, String table) {
    return "INSERT INTO %s AS old VALUES (%s, %d, %s) ON CONFLICT (query_id) DO UPDATE SET epoch = excluded.epoch WHERE old.epoch < excluded.epoch RETURNING 1"
        .formatted(commits(), Quote.text(query), epoch, Quote.text(table));
  }

  String commits() {
    return Quote.name(schema) + "." + COMMITS;
  }
}
