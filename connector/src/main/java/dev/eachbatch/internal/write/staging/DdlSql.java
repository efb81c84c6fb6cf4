package dev.eachbatch.internal.write.staging;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Builds the statements that create and change tables. Names of tables and types are SQL already,
 * and those of columns are plain text.
 */
public final class DdlSql {
  private DdlSql() {}

  public record NewColumn(String name, String type, boolean nullable, Optional<String> comment) {
    String sql() {
      return Quote.name(name) + " " + type + (nullable ? "" : " NOT NULL");
    }
  }

  static List<String> create(
      String table, List<NewColumn> columns, String options, boolean logged) {
    String create =
        "CREATE %sTABLE %s (%s) %s"
            .formatted(
                logged ? "" : "UNLOGGED ",
                table,
                columns.stream().map(NewColumn::sql).collect(joining(", ")),
                options);
    return Stream.concat(
            Stream.of(create),
            columns.stream()
                .filter(column -> column.comment.isPresent())
                .map(
                    column ->
                        comment("COLUMN " + table + "." + Quote.name(column.name), column.comment)))
        .toList();
  }

  /**
   * Sets or removes a comment. The object is written as COMMENT ON names it, such as {@code TABLE
   * t}.
   */
  public static String comment(String object, Optional<String> text) {
    return "COMMENT ON %s IS %s".formatted(object, text.map(Quote::text).orElse("NULL"));
  }

  static String addPrimaryKey(String table, List<String> columns) {
    return "ALTER TABLE %s ADD PRIMARY KEY (%s)"
        .formatted(table, columns.stream().map(Quote::name).collect(joining(", ")));
  }

  /** Copies these columns of all of one table's rows into another. */
  static String fill(String table, String from, List<NewColumn> columns) {
    return "INSERT INTO %1$s (%2$s) SELECT %2$s FROM %3$s"
        .formatted(
            table,
            columns.stream().map(column -> Quote.name(column.name())).collect(joining(", ")),
            from);
  }

  public static String rename(String table, String name) {
    return "ALTER TABLE %s RENAME TO %s".formatted(table, Quote.name(name));
  }

  /**
   * Returns a query for the statements that rename a table's constraints as if it had been created
   * under its present name.
   */
  static String constraintNames(String table, String name) {
    return """
        SELECT format('ALTER TABLE %%s RENAME CONSTRAINT %%I TO %%I', conrelid::regclass, conname, wanted)
        FROM pg_constraint c, LATERAL (SELECT concat(%s, CASE contype WHEN 'p' THEN '_pkey' ELSE '_' || attname || '_not_null' END)::name AS wanted
          FROM pg_attribute WHERE attrelid = conrelid AND attnum = conkey[1]) names
        WHERE conrelid = %s::regclass AND contype IN ('p', 'n') AND octet_length(wanted) < 63
          AND NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = connamespace AND relname = wanted)"""
        .formatted(Quote.text(name), Quote.text(table));
  }

  public static String addColumn(String table, NewColumn column) {
    return "ALTER TABLE %s ADD COLUMN %s".formatted(table, column.sql());
  }

  public static String dropColumn(String table, String column) {
    return "ALTER TABLE %s DROP COLUMN IF EXISTS %s".formatted(table, Quote.name(column));
  }

  public static String renameColumn(String table, String column, String name) {
    return "ALTER TABLE %s RENAME COLUMN %s TO %s"
        .formatted(table, Quote.name(column), Quote.name(name));
  }

  public static String move(String table, String schema) {
    return "ALTER TABLE %s SET SCHEMA %s".formatted(table, Quote.name(schema));
  }

  /**
   * Asks for the oid of the relation with a name, the schema that a new one would be in, and
   * whether the server is a standby.
   */
  public static String find(String name) {
    return "SELECT %s AS oid, current_schema() AS schema, pg_is_in_recovery() AS standby"
        .formatted(CatalogSql.oid(name));
  }

  static Optional<String> oid(Session session, String name) {
    return session.rows(find(name)).get(0).find("oid");
  }
}
