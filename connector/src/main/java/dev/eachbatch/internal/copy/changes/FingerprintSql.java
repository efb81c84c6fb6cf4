package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Collection;
import java.util.List;
import org.apache.commons.lang3.StringUtils;

/** The catalog queries for what can change a table's values without giving its rows a new xmin. */
final class FingerprintSql {
  /** These functions are not immutable only because of settings, such as TimeZone and DateStyle. */
  private static final List<String> SET_BY_SETTINGS =
      List.of(
          StringUtils.split(
              """
          array_to_string concat concat_ws convert_from convert_to date date_part date_trunc extract format
          json_build_object jsonb_build_object length numeric time timestamp timezone to_char to_json to_jsonb"""));

  private FingerprintSql() {}

  /**
   * Identifies the file of each leaf, which TRUNCATE, VACUUM FULL and any rewrite replace. It also
   * gives the statistics' count of deletes.
   */
  static String storage(Collection<Long> leaves) {
    return "SELECT oid, concat_ws('/', oid, reltablespace, relfilenode) AS storage, pg_stat_get_tuples_deleted(oid) AS deletes FROM pg_class WHERE oid = ANY (%s)"
        .formatted(Quote.array(leaves, "oid"));
  }

  /**
   * Describes each column of these tables, with every type that its own is built from.
   *
   * <ul>
   *   <li>{@code definition} is a stored format. A varchar counts as text, whose values it has.
   *   <li>{@code labels} has the labels of its enums, each after its oid.
   *   <li>{@code names} is whether it prints the name of another object, as regclass does.
   *   <li>{@code zoned} is whether its text has a timestamptz, printed in the session's zone.
   * </ul>
   */
  static String columns(Collection<Long> tables) {
    return """
        WITH RECURSIVE used (relation, number, oid, printed) AS (
          SELECT attrelid, attnum, atttypid, false FROM pg_attribute WHERE attrelid = ANY (%s) AND attnum > 0
          UNION SELECT u.relation, u.number, next.* FROM used u JOIN pg_type t USING (oid), LATERAL (
            VALUES (t.typbasetype, u.printed), (t.typelem, u.printed)
            UNION ALL SELECT atttypid, true FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
            UNION ALL SELECT rngsubtype, true FROM pg_range
              WHERE t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)
          ) next (oid, printed) WHERE next.oid <> 0)
        SELECT relation, a.attname,
          concat(a.attnum, ' ', a.attcollation, ' ',
            string_agg(concat(CASE t.oid WHEN 1043 THEN 25 ELSE t.oid END, ARRAY(
              SELECT (attnum, attname, atttypid)::text FROM pg_attribute
              WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum)), ' ' ORDER BY t.oid),
            CASE a.attgenerated WHEN 'v' THEN ARRAY(
              %s SELECT DISTINCT d.adbin::text FROM tree
              JOIN pg_attribute v ON v.attrelid = tree.oid AND v.attname = a.attname
              JOIN pg_attrdef d ON d.adrelid = tree.oid AND d.adnum = v.attnum ORDER BY 1) END) AS definition,
          CASE WHEN bool_or(t.typtype = 'e') THEN to_json(ARRAY(
            SELECT concat(e.oid, ' ', e.enumlabel) FROM pg_enum e
            WHERE ARRAY[e.enumtypid] <@ array_agg(t.oid) ORDER BY e.oid)) ELSE '[]' END AS labels,
          bool_or(t.oid < 16384 AND t.typname ~ '^(reg|aclitem)') AS names,
          bool_or(printed AND t.oid = 'pg_catalog.timestamptz'::regtype) AS zoned
        FROM used JOIN pg_type t USING (oid) JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = number
        GROUP BY relation, a.attname, a.attnum, a.attcollation, a.attgenerated"""
        .formatted(Quote.array(tables, "oid"), CatalogSql.tree("relation"));
  }

  /** Returns a query to EXPLAIN, which prints the expressions as parsed and locks no partition. */
  static String evaluating(Table table, List<String> expressions) {
    return "SELECT %s FROM ONLY %s AS %s"
        .formatted(String.join(", ", expressions), table.name(), table.alias());
  }

  /**
   * Returns a query that has a row if some SQL may use a function, an operator or a cast that looks
   * beyond its arguments. IMMUTABLE is believed only of PostgreSQL's, an extension's or a C
   * function, since a user's own can be replaced or be mislabelled.
   */
  static String mutable(String text, Collection<String> called) {
    return """
        SELECT FROM pg_proc p
        WHERE NOT (p.provolatile = 'i' AND (p.oid < 16384
            OR p.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
            OR p.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_catalog.pg_proc'::regclass AND deptype = 'e')))
          AND (p.proname = ANY (%1$s) AND NOT (p.oid < 16384 AND p.proname = ANY (%2$s))
            OR p.oid IN (SELECT oprcode FROM pg_operator WHERE oid >= 16384 AND strpos(%3$s, oprname) > 0)
            OR p.oid IN (SELECT castfunc FROM pg_cast
              WHERE oid >= 16384 AND strpos(%3$s, replace(format_type(casttarget, NULL), ' ', '')) > 0))
        LIMIT 1"""
        .formatted(
            Quote.array(called, "name"),
            Quote.array(SET_BY_SETTINGS, "name"),
            Quote.text(text.replace(" ", "")));
  }
}
