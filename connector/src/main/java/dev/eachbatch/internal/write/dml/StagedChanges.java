package dev.eachbatch.internal.write.dml;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.write.RowLayout;
import dev.eachbatch.internal.write.WriteTarget;
import dev.eachbatch.internal.write.WriteTarget.WritePlan;
import dev.eachbatch.internal.write.WrittenColumn;
import dev.eachbatch.internal.write.staging.AcceptedRows;
import dev.eachbatch.internal.write.staging.StagedStatements;
import dev.eachbatch.internal.write.staging.StagingTable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;

/**
 * Publishes an UPDATE, a MERGE or a DELETE, unless one of its rows has changed since it was read.
 */
public final class StagedChanges implements StagedStatements {
  private final WriteTarget target;
  private final List<WrittenColumn> columns;
  private final List<RowChangeSql> statements;

  /** For each leaf's oid, a condition that prunes the others. Leaves below a hash share theirs. */
  private final Map<String, String> constraints = new HashMap<>();

  private StagedChanges(WriteTarget target, List<WrittenColumn> columns, List<ChangeKind> kinds) {
    this.target = target;
    this.columns = columns;
    this.statements =
        kinds.stream().map(kind -> new RowChangeSql(target.table().name(), columns, kind)).toList();
    target
        .table()
        .leaves()
        .forEach(leaf -> constraints.put(Long.toString(leaf.oid()), constraint(leaf)));
  }

  /**
   * Plans the changes, which are published in the order of their kinds. A row's last column is its
   * version.
   */
  public static WritePlan plan(
      Session session, WriteTarget target, RowLayout layout, List<ChangeKind> kinds) {
    StagedChanges changes = new StagedChanges(target, layout.columns(), kinds);
    List<String> checks =
        changes.statements.stream()
            .filter(RowChangeSql::writes)
            .map(RowChangeSql::check)
            .distinct()
            .toList();
    try {
      Transaction.run(session, target.batchSettings(), open -> open.answers(checks));
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot write to " + target.name());
    }
    return target.staged(session, layout, changes);
  }

  @Override
  public long run(Transaction transaction, AcceptedRows rows) {
    rows.verify(transaction, "false");
    String leaf = RowChangeSql.leaf(columns);
    if (constraints.size() > 1) {
      transaction.first(List.of("CREATE INDEX ON %s ((%s))".formatted(rows.table(), leaf)));
    }
    transaction.first(List.of("ANALYZE " + rows.table()));
    // The versions are counted, and not the rows, since a MERGE may delete a row twice.
    List<TextRow> census =
        transaction.rows(
            "SELECT statement, %s AS leaf, count(DISTINCT %s COLLATE \"C\") AS rows%s GROUP BY 1, 2 ORDER BY 1, 2"
                .formatted(leaf, StagingTable.column(columns.size() - 1), rows.from()));
    adviseOnLocks(census);
    long changed = 0;
    for (int i = 0; i < statements.size(); i++) {
      int statement = i;
      RowChangeSql sql = statements.get(i);
      List<TextRow> leaves =
          census.stream().filter(row -> row.number("statement") == statement).toList();
      if (sql.kind().operation() != Operation.INSERT) {
        for (List<TextRow> alike :
            leaves.stream()
                .collect(groupingBy(this::constraint, TreeMap::new, Collectors.toList()))
                .values()) {
          changed += change(transaction, sql, rows.from(i, false), alike);
        }
      } else if (!leaves.isEmpty()) {
        changed += transaction.change(List.of(sql.insert(rows.from(i, true))));
      }
    }
    return changed;
  }

  /**
   * Changes the rows of leaves that share a constraint. A row that is left alone must still be as
   * it was read.
   */
  private long change(
      Transaction transaction, RowChangeSql sql, String rows, List<TextRow> leaves) {
    String joined =
        sql.joined(
            rows,
            leaves.stream().map(leaf -> leaf.number("leaf")).toList(),
            constraint(leaves.get(0)));
    sql.identities()
        .forEach(
            i ->
                Errors.refuse(
                    !transaction.rows(sql.renumbered(i, joined)).isEmpty(),
                    "Column \"%s\" of %s is GENERATED ALWAYS, and cannot get another value. Nothing was changed.",
                    columns.get(i).name(),
                    target.name()));
    long changed = sql.writes() ? transaction.change(List.of(sql.change(joined))) : 0;
    long left = leaves.stream().mapToLong(leaf -> leaf.number("rows")).sum() - changed;
    if (left > 0) {
      left -= transaction.rows(sql.spared(joined)).get(0).number("count");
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

  private void adviseOnLocks(List<TextRow> census) {
    Set<String> touched =
        census.stream()
            .filter(row -> row.find("leaf").isPresent())
            .map(this::constraint)
            .collect(toSet());
    List<Leaf> locked =
        target.table().leaves().stream()
            .filter(leaf -> touched.contains("true") || touched.contains(constraint(leaf)))
            .toList();
    target.adviseOnPublish(
        Leaf.locks(locked), "Run the statement on one partition by its name, or as a backfill.");
  }

  private String constraint(TextRow leaf) {
    return constraints.getOrDefault(leaf.text("leaf"), "true");
  }

  private static String constraint(Leaf leaf) {
    return leaf.constraint().isEmpty() ? "true" : leaf.constraint();
  }
}
