package dev.eachbatch.internal.read;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Lists;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.QueryResult;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Footprint;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.snapshot.Footprints;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.KeySql;
import dev.eachbatch.internal.sql.Select;
import dev.eachbatch.internal.sql.Source;
import java.io.Serializable;
import java.util.List;

/**
 * What a task must find unchanged since its read was planned.
 *
 * @param columns a query whose columns must have the types {@code oids}
 * @param oneLeaf whether every range of the table takes the same locks
 * @param key statements that fail if the key has changed
 */
record ReadChecks(
    BatchSql columns, List<Integer> oids, boolean oneLeaf, List<String> key, Footprint footprint)
    implements Serializable {
  /** For a path whose statements use these columns of its rows. */
  public static ReadChecks of(AccessPath path, Source source, List<Column> columns) {
    Table table = path.target().table();
    boolean plain = table.kind() == Table.Kind.PLAIN && !table.rowSecurity();
    var constraints = Lists.concat(List.of(path.bounds()), path.alternatives());
    boolean pages = path.strategy() == Strategy.PAGES;
    return new ReadChecks(
        new BatchSql(source, path.key().orElse(null), Select.ofColumns(columns)),
        columns.stream().map(Column::oid).toList(),
        plain && !source.hasUserSql() && source.indexed().isEmpty(),
        path.key().map(key -> KeySql.unchanged(table, key)).orElse(List.of()),
        Footprints.of(table, path.target().source(), path.key(), columns, constraints, pages));
  }

  /** The statements that come before a batch, and take its locks. */
  List<String> before(Range batch) {
    return oneLeaf ? beforeAny() : Lists.concat(List.of(columns.locking(batch)), key);
  }

  /** Likewise for any range. That is enough for one leaf, or under a snapshot. */
  List<String> beforeAny() {
    return Lists.concat(List.of(columns.describe()), key);
  }

  /** Takes answers that end with those to {@link #before}. */
  void verify(List<QueryResult> answers) {
    if (!answers.get(answers.size() - 1 - key.size()).oids().equals(oids)) {
      throw PostgresException.permanent(
          Kind.CHANGED,
          "a column's type has changed since the read was planned. Load the table again",
          null);
    }
  }
}
