package dev.eachbatch.internal.read;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.model.CatalogDependencies;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.LookupKey;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.snapshot.DependencyFinder;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * The checks by which a task finds that its table is still as it was planned.
 *
 * @param columns a query whose result columns must have the types {@code oids}
 * @param oneLeaf whether every range of the table takes the same locks
 * @param guards statements that fail if the key has changed, or under changedSince the timeline
 */
record ReadChecks(
    BatchSql columns,
    List<Integer> oids,
    boolean oneLeaf,
    List<String> guards,
    IndexCheck index,
    CatalogDependencies dependencies)
    implements Serializable {
  /** Returns the checks for a path whose statements use these columns. */
  static ReadChecks of(AccessPath path, Source source, List<Column> columns, List<Leaf> leaves) {
    Table table = path.target().table();
    boolean plain = table.kind() == Table.Kind.PLAIN && !table.rowSecurity();
    var constraints = ListUtils.union(List.of(path.bounds()), path.alternatives());
    boolean pages = path.strategy() == Strategy.PAGES;
    Options options = path.target().options();
    List<String> guards = new ArrayList<>();
    path.key().ifPresent(key -> guards.addAll(KeySql.unchanged(table, key)));
    guards.addAll(path.target().source().guards());
    return new ReadChecks(
        new BatchSql(source, path.key().orElse(null), Select.ofColumns(columns)),
        columns.stream().map(Column::oid).toList(),
        plain && !source.hasUserSql() && source.indexed().isEmpty(),
        guards,
        IndexCheck.of(table, options).on(leaves),
        DependencyFinder.of(
            table, path.target().source(), path.key(), columns, constraints, pages));
  }

  /** Returns these checks for a statement that returns no column's values. */
  ReadChecks withoutTypes(Source source) {
    BatchSql none = new BatchSql(source, columns.key(), Select.ofColumns(List.of()));
    return new ReadChecks(none, List.of(), oneLeaf, guards, index, dependencies);
  }

  /** Returns the statements that run before a batch, in its transaction, and take its locks. */
  List<String> before(Range batch, boolean underSnapshot) {
    // The locks are taken first, so that the checks still hold when the rows are read. Under a
    // snapshot, other checks follow the rows.
    String first = oneLeaf || underSnapshot ? columns.describe() : columns.locking(batch);
    List<String> attached = PartitionSql.attached(dependencies.name(), batch.confinedTo());
    List<String> indexes =
        batch.onlyLeaves().map(index::on).orElse(index).statements(indexed(batch));
    return Stream.of(List.of(first), guards, attached, indexes).flatMap(List::stream).toList();
  }

  /** Returns the columns whose index the batch needs. A statement for all rows needs none. */
  private List<KeyColumn> indexed(Range batch) {
    if (batch.inner() instanceof Range.Values values) {
      return values.lookupKey().parts().stream().map(LookupKey.KeyField::column).toList();
    }
    boolean part = batch.inner() instanceof Range.Keys && !batch.inner().equals(Range.Keys.ALL);
    return part ? requireNonNull(columns.in(batch).key()).indexColumns().toList() : List.of();
  }

  /** Fails if the answers to {@link #before} show that a column's type has changed. */
  void verify(List<QueryResult> answers) {
    if (!answers.get(0).oids().equals(oids)) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a column's type has changed since the read was planned. Load the table again",
          null);
    }
  }
}
