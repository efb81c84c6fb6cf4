package dev.eachbatch.internal.model;

/**
 * Identifies a database. The JSON names are a released format.
 *
 * @param system the system identifier, which a primary shares with its standbys
 */
public record DatabaseId(String system, String database, long oid) {
  /** A database is still the same after a rename, and after a restore under its old name. */
  public boolean sameAs(DatabaseId other) {
    return system.equals(other.system) && (database.equals(other.database) || oid == other.oid);
  }
}
