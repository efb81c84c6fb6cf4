package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.List;

/**
 * A relation of the database, as pg_class lists it.
 *
 * @param sql its qualified name
 * @param kind its relkind
 * @param onlyOnPrimary whether it is unlogged, and the server is a standby
 * @param visible whether the search path finds it
 * @param policed whether row-level security applies to this role
 * @param own whether eachbatch keeps its own records or staged rows in it
 */
public record ListedRelation(
    long oid,
    String database,
    String schema,
    String name,
    String sql,
    String kind,
    boolean populated,
    boolean onlyOnPrimary,
    boolean visible,
    boolean policed,
    boolean own,
    List<Long> parents) {
  static ListedRelation of(TextRow row) {
    return new ListedRelation(
        row.number("oid"),
        row.text("database"),
        row.text("nspname"),
        row.text("relname"),
        row.text("sql"),
        row.text("relkind"),
        row.flag("relispopulated"),
        row.flag("only_on_primary"),
        row.flag("visible"),
        row.flag("policed"),
        row.flag("own"),
        row.list("parents").stream().map(Long::valueOf).toList());
  }

  /** Returns whether a wildcard takes it. A ledger is left out: its errors quote hidden values. */
  boolean isTable() {
    return !own && (kind.equals("r") || partitioned());
  }

  boolean partitioned() {
    return kind.equals("p");
  }
}
