package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.Collection;
import org.apache.commons.collections4.ListUtils;

/** What a write asks the catalog about its table. */
public final class TargetSql {
  /**
   * The constraints that judge several rows together: the columns of the table's foreign keys to
   * itself, and those that they refer to; the columns of deferrable unique and exclusion
   * constraints; and whether a constraint trigger waits for the commit.
   */
  private static final String TIES =
      """
    to_json(ARRAY(SELECT attname FROM own JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey))) AS referring,
    to_json(ARRAY(SELECT attname FROM own JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey))) AS referred,

    to_json(ARRAY(SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
      WHERE conrelid = %1$d AND condeferrable AND contype IN ('p', 'u', 'x'))) AS swappable,
    EXISTS (SELECT FROM pg_constraint WHERE conrelid = %1$d AND contype = 't' AND condeferred) AS judged_at_commit""";

  /**
   * For each number that a sequence gives: its column, and that sequence's oid, name, step, cache
   * and limit, and whether the role may move it. The limit leaves out the last thousandth, so that
   * a placeholder such as 2147483647 does not use the sequence up.
   */
  private static final String SEQUENCES =
      """
    to_json(ARRAY(SELECT json_build_array(attname, seqrelid, seqrelid::regclass, seqincrement, seqcache,
        CASE WHEN seqincrement > 0 THEN seqmax - (seqmax / 1000 - seqmin / 1000) ELSE seqmin + (seqmax / 1000 - seqmin / 1000) END,
        has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE'))::text
      FROM pg_attribute a JOIN pg_sequence ON seqrelid = ANY (ARRAY(
        SELECT objid FROM pg_depend JOIN pg_attribute r ON r.attrelid = refobjid AND r.attnum = refobjsubid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i' AND r.attname = a.attname
          AND refobjid IN (%1$d, pg_partition_root(%1$d)::oid) AND a.attidentity <> ''
        UNION ALL
        SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        WHERE adrelid = %1$d AND adnum = a.attnum AND refclassid = 'pg_class'::regclass AND refobjid <> adrelid
          AND CASE WHEN adrelid = %1$d AND adnum = a.attnum AND a.attgenerated = '' THEN pg_get_expr(adbin, 0) END ~ '^[(]?nextval[(]''[^'']+''::regclass[)]([)]::[a-z]+)?$'))
      WHERE attrelid = %1$d AND attnum > 0 AND (atthasdef OR attidentity <> '') ORDER BY seqrelid)) AS sequences""";

  private TargetSql() {}

  /** Deletes all the rows that a source has. */
  static String delete(Source source) {
    return "DELETE" + source.from(ListUtils.union(source.indexed(), source.filters()));
  }

  /**
   * One row: whether a publication would take in a new table of that schema; and the server's
   * present run.
   */
  static String publishes(String schema, int version) {
    return "SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables)%s AS publishes, %s AS life"
        .formatted(
            version < 15_00_00
                ? ""
                : " OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = %s)"
                    .formatted(Quote.text(schema)),
            TransactionSql.LIFE);
  }

  /** Fails if the server has restarted since {@link #publishes} gave that run. */
  static String requireLife(String life) {
    return RaiseSql.when(
        TransactionSql.LIFE + " <> " + Quote.text(life),
        Kind.CHANGED,
        "the server has restarted, which may have emptied the staging table. Write again");
  }

  /**
   * Its generated columns; those that have a default; the columns of each deferrable unique
   * constraint; its types' modifiers; its comment; and the {@link #TIES} and {@link #SEQUENCES}.
   */
  static String facts(long table) {
    return """
        WITH own AS (SELECT * FROM pg_constraint WHERE conrelid = %1$d AND contype = 'f'
          AND confrelid IN (%1$d, pg_partition_root(%1$d)::oid))
        SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = %1$d AND attgenerated <> '')) AS computed,
          to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = %1$d AND attidentity = 'a')) AS identities,
          to_json(ARRAY(SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            WHERE attrelid = %1$d AND (atthasdef OR attidentity <> '' OR typdefault IS NOT NULL))) AS defaults,
          to_json(ARRAY(SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)))::text
            FROM pg_constraint WHERE conrelid = %1$d AND condeferrable AND contype IN ('p', 'u'))) AS deferred,
          (SELECT json_object_agg(attname, atttypmod) FROM pg_attribute WHERE attrelid = %1$d AND atttypmod >= 0) AS modifiers,
          obj_description(%1$d, 'pg_class') AS comment,
        """
            .formatted(table)
        + TIES.formatted(table)
        + ", "
        + SEQUENCES.formatted(table);
  }

  /**
   * The foreign keys that refer to these relations; whether each is of another table; and whether a
   * delete would change that.
   */
  static String referrers(Collection<Long> relations) {
    return """
        SELECT (pg_identify_object('pg_class'::regclass, conrelid, 0)).identity AS name, conrelid <> ALL (%1$s) AS other, confdeltype IN ('c', 'n', 'd') AS cascades
        FROM pg_constraint WHERE contype = 'f' AND confrelid = ANY (%1$s) ORDER BY 2 DESC, 3 DESC, 1"""
        .formatted(Quote.array(relations, "oid"));
  }

  /** Returns a row of that FROM item which this transaction has not written, if there is one. */
  static String olderRow(String rows) {
    return "SELECT 1 FROM %s WHERE xmin <> pg_current_xact_id()::xid LIMIT 1".formatted(rows);
  }

  /**
   * One row: the oid of the relation with that name, if there is one, and the schema that a new one
   * would be in.
   */
  public static String find(String name) {
    return "SELECT %s AS oid, current_schema() AS schema, pg_is_in_recovery() AS standby"
        .formatted(CatalogSql.oid(name));
  }

  /**
   * Returns a row if a trigger or a rule may have spared rows from a delete, and there are now more
   * than that many.
   */
  static String spared(Collection<Long> relations, String rows, long count) {
    return """
     SELECT FROM pg_class WHERE oid = ANY (%s)
       AND CASE WHEN relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgtype & 11 = 11)
         THEN (SELECT count(*) FROM %s) > %d END LIMIT 1"""
        .formatted(Quote.array(relations, "oid"), rows, count);
  }

  /** Fails if that table is a partition or an heir, whose parent would lose it. */
  static String requireNoParent(String table) {
    return RaiseSql.when(
        "EXISTS (SELECT FROM pg_inherits WHERE inhrelid = %s)".formatted(CatalogSql.oid(table)),
        Kind.CONFIGURATION,
        "it is a part of another table, so it cannot be replaced");
  }
}
