package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.Collection;
import java.util.List;

/** Finds what can change a table's rows. An update gives a row a new xmin, and DDL does not. */
public final class FingerprintSql {
  /** Not immutable, but only because of settings such as TimeZone and DateStyle. */
  private static final List<String> SET_BY_SETTINGS =
      List.of(
          "array_to_string",
          "concat",
          "concat_ws",
          "convert_from",
          "convert_to",
          "date",
          "date_part",
          "date_trunc",
          "extract",
          "format",
          "json_build_object",
          "jsonb_build_object",
          "length",
          "numeric",
          "time",
          "timestamp",
          "timezone",
          "to_char",
          "to_json",
          "to_jsonb");

  /** Of the function p. A user's own can be replaced, or be wrong to call itself immutable. */
  private static final String FIXED =
      "p.provolatile = 'i' AND (p.oid < 16384 OR p.prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal')) OR p.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_catalog.pg_proc'::regclass AND deptype = 'e'))";

  /** Of the type t, if it is a composite. */
  private static final String FIELDS =
      "ARRAY(SELECT (attnum, attname, atttypid)::text FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum)";

  private FingerprintSql() {}

  /** The file of each leaf, and the columns by which its rows are read. */
  static String leaves(Collection<Long> leaves) {
    return """
        SELECT c.oid, concat_ws('/', c.oid, c.reltablespace, c.relfilenode) AS storage, ARRAY(
          SELECT (a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation,
            (SELECT d.adbin::text FROM pg_attrdef d WHERE a.attgenerated = 'v' AND d.adrelid = c.oid AND d.adnum = a.attnum))::text
          FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum) AS columns
        FROM pg_class c WHERE c.oid = ANY (%s)"""
        .formatted(Quote.array(leaves, "oid"));
  }

  /**
   * The labels and fields of each table's types; whether one prints the name of something else, as
   * regclass does; and whether one prints a timestamptz, in the session's zone.
   */
  static String types(Collection<Long> tables) {
    return """
        %s
        SELECT relation, bool_or(t.oid < 16384 AND t.typname ~ '^(reg|aclitem)') AS names,
          bool_or(printed AND t.oid = 'pg_catalog.timestamptz'::regtype) AS zoned,
          string_agg(concat(t.oid,
            ARRAY(SELECT (e.oid, e.enumlabel)::text FROM pg_enum e WHERE t.typtype = 'e' AND e.enumtypid = t.oid ORDER BY e.oid),
            %s), ' ' ORDER BY t.oid) AS types
        FROM (SELECT DISTINCT relation, oid, printed FROM used) used JOIN pg_type t USING (oid) GROUP BY relation"""
        .formatted(used(tables), FIELDS);
  }

  /**
   * What gives each column of these tables its values, and apart from that the labels of its enums,
   * each after its oid. A longer varchar, or text in its place, changes no value.
   */
  public static String columns(Collection<Long> tables) {
    return """
        %s
        SELECT relation, a.attname,
          concat(a.attnum, ' ', a.attcollation, ' ',
            string_agg(concat(CASE t.oid WHEN 1043 THEN 25 ELSE t.oid END, %s), ' ' ORDER BY t.oid),
            CASE a.attgenerated WHEN 'v' THEN ARRAY(
              WITH RECURSIVE tree (oid) AS (SELECT relation UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid)
              SELECT DISTINCT d.adbin::text FROM tree JOIN pg_attribute v ON v.attrelid = tree.oid AND v.attname = a.attname
                JOIN pg_attrdef d ON d.adrelid = tree.oid AND d.adnum = v.attnum ORDER BY 1) END) AS definition,
          to_json(ARRAY(SELECT concat(e.oid, ' ', e.enumlabel) FROM pg_enum e WHERE ARRAY[e.enumtypid] <@ array_agg(t.oid) ORDER BY e.oid)) AS labels
        FROM used JOIN pg_type t USING (oid) JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = number
        GROUP BY relation, a.attname, a.attnum, a.attcollation, a.attgenerated"""
        .formatted(used(tables), FIELDS);
  }

  /** Each type in each column, and whether its values are printed as a part of another's. */
  private static String used(Collection<Long> tables) {
    return """
        WITH RECURSIVE used (relation, number, oid, printed) AS (
          SELECT attrelid, attnum, atttypid, false FROM pg_attribute WHERE attrelid = ANY (%s) AND attnum > 0
          UNION SELECT u.relation, u.number, next.* FROM used u JOIN pg_type t USING (oid), LATERAL (
            VALUES (t.typbasetype, u.printed), (t.typelem, u.printed)
            UNION ALL SELECT atttypid, true FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
            UNION ALL SELECT rngsubtype, true FROM pg_range WHERE t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)
          ) next (oid, printed) WHERE next.oid <> 0)"""
        .formatted(Quote.array(tables, "oid"));
  }

  /**
   * Its EXPLAIN prints the expressions as PostgreSQL has understood them. It locks no partition.
   */
  static String evaluating(Table table, List<String> expressions) {
    return "SELECT %s FROM ONLY %s AS %s"
        .formatted(String.join(", ", expressions), table.name(), table.alias());
  }

  /**
   * Returns a row if that text may use a function, an operator or a cast that looks beyond its
   * arguments.
   */
  static String unfixed(String text, Collection<String> called) {
    return """
        SELECT FROM pg_proc p WHERE NOT (%1$s) AND (
          p.proname = ANY (%2$s) AND NOT (p.oid < 16384 AND p.proname = ANY (%3$s))
          OR p.oid IN (SELECT oprcode FROM pg_operator WHERE oid >= 16384 AND strpos(%4$s, oprname) > 0)
          OR p.oid IN (SELECT castfunc FROM pg_cast WHERE oid >= 16384 AND strpos(%4$s, replace(format_type(casttarget, NULL), ' ', '')) > 0))
        LIMIT 1"""
        .formatted(
            FIXED,
            Quote.array(called, "name"),
            Quote.array(SET_BY_SETTINGS, "name"),
            Quote.text(text.replace(" ", "")));
  }

  /**
   * For each batch: its number of rows; and 1 if one of them was written by the transaction {@code
   * horizon} or a later one, or else 0. As an oid, the negative age of a long-frozen row is a great
   * one.
   */
  public static BatchSql count(Source source, long horizon) {
    String written =
        "coalesce(min(age(xmin)::oid) <= %s::oid, false)::int::int8"
            .formatted(SinceSql.age(horizon));
    return new BatchSql(source.withXmin(), null, Select.of(List.of("count(*)", written)));
  }
}
