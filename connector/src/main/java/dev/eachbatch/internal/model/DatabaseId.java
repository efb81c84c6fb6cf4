package dev.eachbatch.internal.model;

import java.io.Serializable;

/**
 * Identifies a database. The JSON names are a released format.
 *
 * @param system the system identifier, which a primary shares with its standbys; empty if the role
 *     cannot ask for it
 */
public record DatabaseId(String system, String database, long oid) implements Serializable {
  /**
   * A database is still the same after a rename, and after a restore under its old name. Without a
   * system identifier, neither may have happened.
   */
  public boolean sameAs(DatabaseId other) {
    return (system.isEmpty() || other.system.isEmpty())
        ? database.equals(other.database) && oid == other.oid
        : system.equals(other.system) && (database.equals(other.database) || oid == other.oid);
  }
}
