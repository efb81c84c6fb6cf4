package dev.eachbatch.internal.snapshot;

import dev.eachbatch.internal.postgres.sql.Conditions;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.Collection;
import java.util.List;

/** Builds the queries that tell whether relations newer than a snapshot change what it shows. */
final class NewRelationsSql {
  private NewRelationsSql() {}

  /**
   * Describes new relations. COPY FREEZE writes rows that even an older snapshot sees, and gives
   * itself away by filling the visibility map.
   */
  static String describe(Collection<Long> relations) {
    return """
        SELECT o.identity, parts[2] AS relname,
          o.type <> 'table' OR EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE n.nspname = parts[1]::name AND c.relname = parts[2]::name) AS replaces,
          pg_relation_size(r.oid, 'vm') > 0 AS maybe_frozen,
          has_table_privilege(r.oid, 'SELECT') AND has_schema_privilege(parts[1], 'USAGE') AS readable
        FROM unnest(%s) r (oid), pg_identify_object('pg_class'::regclass, r.oid, 0) o, parse_ident(o.identity) parts
        WHERE o.identity IS NOT NULL"""
        .formatted(Quote.array(relations, "oid"));
  }

  /** Selects a row if the snapshot sees any on the table's first page. */
  static String firstPage(String table) {
    return "SELECT FROM ONLY " + table + " WHERE ctid < '(1,0)' LIMIT 1";
  }

  /** Selects the non-empty default partitions whose bounds these new partitions have narrowed. */
  static String defaults(Collection<Long> relations) {
    return """
        SELECT DISTINCT format('%%I.%%I', n.nspname, c.relname) AS name, pg_get_partition_constraintdef(c.oid) AS bounds,
          has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AND NOT row_security_active(c.oid) AS readable
        FROM unnest(%s) r (oid), pg_partition_ancestors(r.oid) a JOIN pg_partitioned_table p ON p.partrelid = a.relid
        JOIN pg_class c ON c.oid = p.partdefid JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind = 'p' OR pg_relation_size(c.oid) > 0"""
        .formatted(Quote.array(relations, "oid"));
  }

  /** Selects a row if the snapshot sees one outside the partition's bounds. Pruning hides it. */
  static String outside(String partition, String bounds) {
    return "SELECT FROM %s WHERE NOT %s LIMIT 1"
        .formatted(partition, Conditions.opaque(List.of(bounds)));
  }
}
