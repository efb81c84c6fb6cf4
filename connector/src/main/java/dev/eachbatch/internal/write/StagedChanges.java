package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;

/**
 * Publishes an UPDATE, a MERGE or a DELETE, unless one of its rows has changed since it was read.
 */
record StagedChanges(Table target, RowChangeSql sql) implements Publication.Step {
  @Override
  public long run(Transaction transaction, StagingSql.Accepted staged, long count) {
    if (target.leaves().size() > 1) {
      transaction.first(List.of(sql.index(staged)));
    }
    transaction.first(List.of("ANALYZE " + staged.table()));
    Map<String, String> constraints = new HashMap<>();
    target.leaves().forEach(leaf -> constraints.put(Long.toString(leaf.oid()), leaf.constraint()));
    Map<Long, List<TextRow>> census =
        transaction.rows(sql.census(staged)).stream()
            .collect(groupingBy(row -> row.number("shape"), TreeMap::new, Collectors.toList()));
    AtomicLong changed = new AtomicLong();
    census.forEach(
        (number, leaves) -> {
          RowChangeSql.Shape shape = sql.shapes().get(number.intValue());
          boolean inserts = shape.operation() == Operation.INSERT;
          String rows = staged.rows(number.intValue(), inserts);
          if (inserts) {
            changed.addAndGet(transaction.change(List.of(sql.insert(shape, rows))));
          } else {
            leaves.stream()
                .collect(
                    groupingBy(
                        leaf -> constraints.getOrDefault(leaf.text("leaf"), ""),
                        TreeMap::new,
                        Collectors.toList()))
                .forEach(
                    (constraint, alike) ->
                        changed.addAndGet(change(transaction, shape, rows, alike, constraint)));
          }
        });
    return changed.get();
  }

  /**
   * A row that gets the values it had when it was read is not touched, but it must still have them.
   */
  private long change(
      Transaction transaction,
      RowChangeSql.Shape shape,
      String rows,
      List<TextRow> alike,
      String constraint) {
    List<Long> leaves = alike.stream().map(leaf -> leaf.number("leaf")).toList();
    for (Column column : sql.identities(shape)) {
      Errors.refuse(
          !transaction.rows(sql.renumbered(column, rows, leaves, constraint)).isEmpty(),
          "Column \"%s\" of %s is GENERATED ALWAYS, and cannot get another value. Nothing was changed.",
          column.name(),
          target.name());
    }
    long changed =
        sql.changes(shape)
            ? transaction.change(List.of(sql.change(shape, rows, leaves, constraint)))
            : 0;
    long left = alike.stream().mapToLong(leaf -> leaf.number("rows")).sum() - changed;
    if (left > 0) {
      left -= transaction.rows(sql.spared(rows, leaves, constraint)).get(0).number("count");
    }
    if (left > 0) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "%d of its rows have been changed, deleted or moved since they were read. Run the statement again"
              .formatted(left),
          null);
    }
    return changed;
  }
}
