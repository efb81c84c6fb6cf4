package dev.eachbatch.internal.postgres.catalog;

import dev.eachbatch.internal.postgres.sql.Quote;

/** What Spark's SHOW and DESCRIBE ask of PostgreSQL. */
final class ListingSql {
  private static final String USABLE =
      "has_schema_privilege(n.oid, 'USAGE') AND nspname !~ '^pg_(toast|temp_)'";
  private static final String READABLE =
      "c.relnamespace = n.oid AND c.relkind IN ('r', 'p', 'v', 'm', 'f')";

  static final String SCHEMAS =
      "SELECT nspname AS name, obj_description(oid, 'pg_namespace') AS comment FROM pg_namespace n WHERE "
          + USABLE
          + " ORDER BY 1";

  private ListingSql() {}

  /** Lists the tables of a schema that the role may read. */
  static String tables(String schema) {
    return "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON %s WHERE n.nspname = %s AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1"
        .formatted(READABLE, Quote.text(schema));
  }

  /** Finds a schema and a table by name in any letter case, whatever the grants on the table. */
  static String table(String schema, String name) {
    return """
        SELECT n.nspname, c.relname, quote_ident(n.nspname) || '.' || quote_ident(c.relname) AS sql, c.relkind,
          obj_description(c.oid, 'pg_class') AS comment,
          (SELECT (pg_identify_object('pg_class'::regclass, inhparent, 0)).identity FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition) AS parent,
          commented, comments
        FROM pg_namespace n LEFT JOIN pg_class c ON %s AND lower(c.relname) = lower(%s::name), LATERAL (
          SELECT coalesce(json_agg(a.attname), '[]') AS commented, coalesce(json_agg(d.description), '[]') AS comments
          FROM pg_description d JOIN pg_attribute a ON a.attrelid = d.objoid AND a.attnum = d.objsubid
          WHERE d.classoid = 'pg_class'::regclass AND d.objoid = c.oid) columns
        WHERE %s AND lower(btrim(n.nspname)) = lower(btrim(%s::name)) ORDER BY 1, 2"""
        .formatted(READABLE, Quote.text(name), USABLE, Quote.text(schema));
  }
}
