package dev.eachbatch.internal.write;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.util.List;
import org.apache.commons.collections4.ListUtils;

/**
 * Publishes the rows of a DataFrame.
 *
 * @param shapes the statements for each shape of row, as for a batch
 */
record StagedRows(
    WriteSpec spec, Table target, List<WriteSql> shapes, boolean overwrites, boolean locks)
    implements Publication.Step {
  /** Whether another table refers to it. Refuses if deleting its rows would change that one. */
  static boolean referredTo(List<TextRow> referrers, String table) {
    boolean others = referrers.stream().anyMatch(row -> row.flag("other"));
    referrers.stream()
        .filter(row -> others && row.flag("cascades"))
        .findFirst()
        .ifPresent(
            row -> {
              throw Errors.configuration(
                  "Cannot overwrite %s: deleting its rows would change those of %s, by a foreign key. Use operation=upsert; or set truncate and cascadeTruncate, which empty that table too.",
                  table, row.text("name"));
            });
    return others;
  }

  static String referrers(Table table) {
    return TargetSql.referrers(relations(table));
  }

  private static List<Long> relations(Table table) {
    return ListUtils.union(
        List.of(table.oid()),
        table.hasHeirs() ? List.of() : table.leaves().stream().map(Leaf::oid).toList());
  }

  @Override
  public long run(Transaction transaction, StagingSql.Accepted staged, long count) {
    Operation operation = spec.operation();
    WriteSql all = shapes.get(0).from(staged.rows());
    if (operation != Operation.INSERT) {
      transaction.first(List.of("ANALYZE " + staged.table()));
    }
    if (operation.updates() && !all.rules().anyDuplicate()) {
      transaction.bound(all.duplicate(), List.of()).stream()
          .findFirst()
          .ifPresent(
              key -> {
                throw spec.duplicate(key.values());
              });
    }
    if (operation.needsRow() && spec.options().get(Option.ON_MISSING_ROW).equals("fail")) {
      transaction.bound(all.missing(), List.of()).stream()
          .findFirst()
          .ifPresent(
              key -> {
                throw spec.missing(key.values());
              });
    }
    transaction.first(overwrites ? all.overwriteChecks(own()) : List.of());
    boolean deletes = overwrites && !empty(transaction);
    // Only a sequence can tell the order, and a sort costs as much as the insert.
    boolean ordered = operation == Operation.INSERT && spec.columns() < target.columns().size();
    long changed = 0;
    for (int shape = 0; shape < shapes.size(); shape++) {
      WriteSql sql = shapes.get(shape).from(staged.rows(shape, ordered));
      if (locks) {
        transaction.bound(sql.lock(), List.of());
      }
      changed +=
          transaction.counted(
              deletes && shape == 0 ? sql.insertInPlaceOf(own()) : sql.statement(operation),
              List.of());
    }
    Errors.refuse(
        overwrites
            && !spec.options().get(Option.TRUNCATE)
            && !transaction.rows(TargetSql.spared(relations(target), own(), count)).isEmpty(),
        "Cannot overwrite %s, which is as it was: a trigger or a rule keeps its rows from being deleted. Set truncate=true.",
        target.name());
    Errors.refuse(
        overwrites
            && target.rowSecurity()
            && target.hasCtid()
            && !transaction.rows(TargetSql.olderRow(own())).isEmpty(),
        "Cannot overwrite %s, which is as it was: row-level security lets this role see rows that it may not delete.",
        target.name());
    return changed;
  }

  /** Keeps other writers out, and removes the old rows; or returns false, if the insert must. */
  private boolean empty(Transaction transaction) {
    if (spec.options().get(Option.TRUNCATE)) {
      transaction.first(
          List.of(
              "TRUNCATE "
                  + own()
                  + (spec.options().get(Option.CASCADE_TRUNCATE) ? " CASCADE" : "")));
      return true;
    }
    transaction.first(List.of("LOCK TABLE " + own() + " IN SHARE ROW EXCLUSIVE MODE"));
    boolean referred = referredTo(transaction.rows(referrers(target)), target.name());
    transaction.first(referred ? List.of() : List.of("DELETE FROM " + own()));
    return !referred;
  }

  /** As with JDBC, the tables that inherit from it keep their rows. */
  private String own() {
    return (target.kind() == Table.Kind.INHERITED ? Table.ONLY : "") + target.name();
  }
}
