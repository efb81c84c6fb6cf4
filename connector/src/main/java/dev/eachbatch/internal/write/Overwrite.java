package dev.eachbatch.internal.write;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Quote;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.apache.commons.collections4.ListUtils;

/**
 * Removes the old rows of a table that is overwritten, in the transaction that inserts the new
 * ones.
 */
record Overwrite(Table table, Options options) {
  /** Refuses a table whose old rows cannot be deleted without harm to others. */
  static Overwrite of(Session session, Table table, Options options) {
    Overwrite overwrite = new Overwrite(table, options);
    if (!options.get(Option.TRUNCATE)) {
      // Nothing tells which tables a delete from a view would reach, and which keys would cascade.
      Errors.refuse(
          !table.stored(),
          "Cannot overwrite %s, which is not a table of this database. Overwrite the table behind it; a foreign table needs truncate=true.",
          table.name());
      Errors.refuse(
          table.kind() == Table.Kind.INHERITED,
          "Cannot overwrite %s: the tables that inherit from it would keep their rows. Overwrite each of those, or set truncate=true to replace only its own rows.",
          table.name());
      overwrite.isReferredTo(session::rows);
    }
    return overwrite;
  }

  /**
   * Returns the FROM item for a table's own rows. As with JDBC, the tables that inherit from it
   * keep theirs.
   */
  static String ownRows(Table table) {
    return (table.kind() == Table.Kind.INHERITED ? Table.ONLY : "") + table.name();
  }

  /**
   * Keeps other writers out, and removes the old rows. If another table refers to them, it returns
   * them instead, for the statement that inserts the new rows to delete.
   */
  Optional<String> remove(Transaction transaction) {
    String rows = ownRows(table);
    if (options.get(Option.TRUNCATE)) {
      transaction.first(
          List.of("TRUNCATE " + rows + (options.get(Option.CASCADE_TRUNCATE) ? " CASCADE" : "")));
      return Optional.empty();
    }
    transaction.first(List.of("LOCK TABLE " + rows + " IN SHARE ROW EXCLUSIVE MODE"));
    if (isReferredTo(transaction::rows)) {
      return Optional.of(rows);
    }
    transaction.first(List.of("DELETE FROM " + rows));
    return Optional.empty();
  }

  /** Fails if a trigger, a rule or a policy has kept an old row beside that many new ones. */
  void requireGone(Transaction transaction, long newRows) {
    String spared =
        """
        SELECT FROM pg_class WHERE oid = ANY (%s) AND CASE WHEN relhasrules
          OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND tgtype & 11 = 11)
          THEN (SELECT count(*) FROM %s) > %d END LIMIT 1"""
            .formatted(relations(), ownRows(table), newRows);
    Errors.refuse(
        !options.get(Option.TRUNCATE) && !transaction.rows(spared).isEmpty(),
        "Cannot overwrite %s, which is unchanged: a trigger or a rule keeps its rows from being deleted. Set truncate=true.",
        table.name());
    String older =
        "SELECT 1 FROM %s WHERE xmin <> pg_current_xact_id()::xid LIMIT 1"
            .formatted(ownRows(table));
    Errors.refuse(
        table.rowSecurity() && table.hasCtid() && !transaction.rows(older).isEmpty(),
        "Cannot overwrite %s, which is unchanged: row-level security lets this role see rows that it may not delete.",
        table.name());
  }

  /** Whether another table has a foreign key to this one. It refuses if a delete would cascade. */
  private boolean isReferredTo(Function<String, List<TextRow>> query) {
    List<TextRow> keys =
        query.apply(
            """
        SELECT (pg_identify_object('pg_class'::regclass, conrelid, 0)).identity AS name,
          conrelid <> ALL (%1$s) AS other, confdeltype IN ('c', 'n', 'd') AS cascades
        FROM pg_constraint WHERE contype = 'f' AND confrelid = ANY (%1$s) ORDER BY 2 DESC, 3 DESC, 1"""
                .formatted(relations()));
    boolean others = keys.stream().anyMatch(key -> key.flag("other"));
    for (TextRow key : keys) {
      Errors.refuse(
          others && key.flag("cascades"),
          "Cannot overwrite %s: deleting its rows would change those of %s, by a foreign key. Use operation=upsert; or set truncate and cascadeTruncate, which empty that table too.",
          table.name(),
          key.text("name"));
    }
    return others;
  }

  private String relations() {
    return Quote.array(
        ListUtils.union(
            List.of(table.oid()),
            table.hasHeirs() ? List.of() : table.leaves().stream().map(Leaf::oid).toList()),
        "oid");
  }
}
