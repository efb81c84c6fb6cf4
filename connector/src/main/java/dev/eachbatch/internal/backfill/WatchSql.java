package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.postgres.sql.Quote;

/**
 * The statements for what a backfill's partitions know of their table, in the column sweep. While
 * one has the key "unchecked" there, the backfill is not done. Those that take an id do nothing to
 * a backfill that has been restarted.
 */
record WatchSql(LedgerSql ledger) {
  static final String UNCHECKED = "'{\"unchecked\": true}'";

  /** Unless another runner has just begun to watch that table. */
  String begin(String id, int partition, long table, String json, boolean unchecked) {
    return set(Quote.text(json) + "::jsonb" + (unchecked ? " || " + UNCHECKED : ""))
        + ledger.at(partition)
        + ledger.hasId(id)
        + " AND sweep ->> 'table' IS DISTINCT FROM '"
        + table
        + "'";
  }

  /** Makes the entry one of the present version. */
  String version(String id) {
    return "UPDATE %s SET version = %d%s AND id = %s"
        .formatted(ledger.backfills(), LedgerSql.VERSION, ledger.named(), Quote.text(id));
  }

  /** Replaces the keys that this JSON has. */
  String merge(String id, int partition, String json) {
    return set("sweep || " + Quote.text(json)) + ledger.at(partition) + ledger.hasId(id);
  }

  String checked(String id) {
    return set("sweep - 'unchecked'") + ledger.named() + ledger.hasId(id) + " AND done";
  }

  /** For a user to run: the table is taken as it is now. */
  String forget() {
    return set("'{}'") + ledger.named();
  }

  private String set(String value) {
    return "UPDATE " + ledger.partitions() + " SET sweep = " + value;
  }

  /**
   * A condition on a table's row: that it was written before the backfill's partitions last were.
   */
  String older() {
    return "age(xmin) >= (SELECT min(age(p.xmin)) FROM %s p%s)"
        .formatted(ledger.partitions(), ledger.named());
  }
}
