package dev.eachbatch.internal.backfill.ledger;

import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.Quote;

/**
 * The queries that tell who may create the ledger, who may write to it, and who receives its
 * changes.
 */
final class LedgerAccessSql {
  private LedgerAccessSql() {}

  /** Returns a row if the role may create the ledger. */
  static String mayCreate(LedgerSql ledger) {
    return "SELECT WHERE has_schema_privilege(to_regnamespace(%s), 'CREATE')"
        .formatted(Quote.text(ledger.schema()));
  }

  /**
   * Returns a row if a role other than its owner may write to the ledger.
   *
   * @param orOwner whether an owner who lacks this role's rights counts too
   */
  static String shared(LedgerSql ledger, boolean orOwner) {
    return """
        SELECT FROM pg_class c WHERE oid = %s AND ((%s AND NOT pg_has_role(relowner, current_user, 'MEMBER'))
          OR EXISTS (SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) lists,
            aclexplode(lists.relacl) WHERE grantee <> relowner AND privilege_type IN ('INSERT', 'UPDATE', 'TRIGGER')))"""
        .formatted(CatalogSql.oid(ledger.backfills()), orOwner);
  }

  /**
   * Returns the publications that would send a change of the ledger's tables to a subscriber. With
   * no slot of pgoutput in the database, and no standby that could have one, there is no
   * subscriber, and a later one copies the schema first. Version 14 has no
   * pg_publication_namespace, so that is found through pg_depend.
   */
  static String publications(LedgerSql ledger) {
    return """
        SELECT quote_ident(p.pubname) AS name, p.puballtables FROM pg_publication p
        WHERE EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical' OR plugin = 'pgoutput' AND database = current_database())
          AND (p.puballtables OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = %s)
            OR EXISTS (SELECT FROM pg_depend own JOIN pg_depend schema USING (classid, objid)
              WHERE own.refclassid = 'pg_publication'::regclass AND own.refobjid = p.oid
                AND schema.refclassid = 'pg_namespace'::regclass AND schema.refobjid = to_regnamespace(%s)))
        ORDER BY 1"""
        .formatted(CatalogSql.oid(ledger.backfills()), Quote.text(ledger.schema()));
  }
}
