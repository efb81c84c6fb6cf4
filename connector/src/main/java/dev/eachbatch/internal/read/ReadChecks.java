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
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.plan.resolve.ChangeToken;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.sql.BatchSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Select;
import dev.eachbatch.internal.postgres.sql.SinceSql;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.snapshot.DependencyFinder;
import java.io.Serializable;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * What a task must find unchanged since its read was planned.
 *
 * @param columns a query whose columns must have the types {@code oids}
 * @param oneLeaf whether every range of the table takes the same locks
 * @param guards statements that fail if the key has changed, or the server under changedSince
 */
record ReadChecks(
    BatchSql columns,
    List<Integer> oids,
    boolean oneLeaf,
    List<String> guards,
    IndexCheck index,
    CatalogDependencies footprint)
    implements Serializable {
  /** For a path whose statements use these columns of its rows. */
  static ReadChecks of(AccessPath path, Source source, List<Column> columns, List<Leaf> leaves) {
    Table table = path.target().table();
    boolean plain = table.kind() == Table.Kind.PLAIN && !table.rowSecurity();
    var constraints = ListUtils.union(List.of(path.bounds()), path.alternatives());
    boolean pages = path.strategy() == Strategy.PAGES;
    return new ReadChecks(
        new BatchSql(source, path.key().orElse(null), Select.ofColumns(columns)),
        columns.stream().map(Column::oid).toList(),
        plain && !source.hasUserSql() && source.indexed().isEmpty(),
        ListUtils.union(
            path.key().map(key -> KeySql.unchanged(table, key)).orElse(List.of()),
            path
                .target()
                .options()
                .find(Option.CHANGED_SINCE)
                .map(text -> SinceSql.sameTimeline(ChangeToken.parse(text).moment()))
                .stream()
                .toList()),
        IndexCheck.of(table, path.target().options()).on(leaves),
        DependencyFinder.of(
            table, path.target().source(), path.key(), columns, constraints, pages));
  }

  /** The statements that come before a batch, and take its locks. */
  List<String> before(Range batch, boolean underSnapshot) {
    // Under a snapshot, waiting for a lock cannot change what the batch sees.
    String first = oneLeaf || underSnapshot ? columns.describe() : columns.locking(batch);
    List<String> attached = PartitionSql.attached(footprint.name(), batch.confinedTo());
    return Stream.of(
            List.of(first),
            guards,
            attached,
            batch.onlyLeaves().map(index::on).orElse(index).statements(indexed(batch)))
        .flatMap(List::stream)
        .toList();
  }

  /** The columns whose index the batch needs. One statement for all the rows can do without. */
  private List<KeyColumn> indexed(Range batch) {
    if (batch.inner() instanceof Range.Values values) {
      return values.lookupKey().parts().stream().map(LookupKey.KeyField::column).toList();
    }
    boolean part = batch.inner() instanceof Range.Keys && !batch.inner().equals(Range.Keys.ALL);
    return part ? requireNonNull(columns.in(batch).key()).indexColumns().toList() : List.of();
  }

  /** Takes the answers to {@link #before}. */
  void verify(List<QueryResult> answers) {
    if (!answers.get(0).oids().equals(oids)) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a column's type has changed since the read was planned. Load the table again",
          null);
    }
  }
}
