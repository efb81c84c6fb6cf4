package dev.eachbatch.internal.read;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.QueryResult;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Footprint;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.range.Range;
import dev.eachbatch.internal.range.Strategy;
import dev.eachbatch.internal.sql.BatchSql;
import dev.eachbatch.internal.sql.Conditions;
import dev.eachbatch.internal.sql.KeySql;
import dev.eachbatch.internal.sql.Quote;
import dev.eachbatch.internal.sql.Select;
import dev.eachbatch.internal.sql.Source;
import dev.eachbatch.internal.sql.WalkSql;
import java.io.Serializable;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * What a task must find unchanged since its read was planned.
 *
 * @param columns a query whose columns must have the types {@code oids}
 * @param oneLeaf whether every range of the table takes the same locks
 * @param key statements that fail if the key has changed
 */
public record ReadChecks(
    BatchSql columns, List<Integer> oids, boolean oneLeaf, List<String> key, Footprint footprint)
    implements Serializable {
  /** For a route whose statements use these columns of its rows. */
  public static ReadChecks of(AccessPath path, Source source, List<Column> columns) {
    Table table = path.target().table();
    return new ReadChecks(
        new BatchSql(
            source,
            path.key().orElse(null),
            Select.of(columns.stream().map(column -> Quote.name(column.name())).toList())),
        columns.stream().map(Column::oid).toList(),
        table.kind() == Table.Kind.PLAIN
            && !table.rowSecurity()
            && !source.hasUserSql()
            && source.indexed().isEmpty(),
        path.key().map(key -> KeySql.unchanged(table, key)).orElse(List.of()),
        footprint(path, columns));
  }

  /** The statements that come before a batch, and take its locks. */
  List<String> before(Range batch) {
    return oneLeaf ? beforeAny() : Conditions.concat(List.of(columns.locking(batch)), key);
  }

  /**
   * Likewise, where the range does not matter: for one leaf, or under a snapshot, which no wait can
   * change.
   */
  List<String> beforeAny() {
    return Conditions.concat(List.of(columns.describe()), key);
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

  private static Footprint footprint(AccessPath path, List<Column> columns) {
    Table table = path.target().table();
    Source source = path.target().source();
    Set<String> words = new HashSet<>();
    Conditions.concat(
            source.indexed(),
            source.filters(),
            List.of(source.batchQuery(), table.kind() == Table.Kind.QUERY ? table.sql() : ""))
        .forEach(sql -> words.addAll(SqlText.names(sql)));
    if (table.kind() == Table.Kind.QUERY) {
      // A star may stand for them.
      columns.forEach(column -> words.add(column.name()));
    }
    Set<String> mentioned = new HashSet<>(words);
    // From PostgreSQL 17, a NOT NULL that has been added since makes IS NULL false.
    Stream.concat(path.bounds().stream(), path.alternatives().stream().flatMap(List::stream))
        .filter(bound -> bound.op() == Op.IS_NULL)
        .forEach(bound -> mentioned.add(bound.column()));
    path.key().ifPresent(key -> table.columnsOf(key).forEach(c -> mentioned.add(c.name())));
    Map<String, Long> selected = new LinkedHashMap<>();
    columns.forEach(c -> c.origin().ifPresent(origin -> selected.put(c.name(), origin.type())));
    boolean pages = path.strategy() == Strategy.PAGES;
    return new Footprint(
        UUID.randomUUID(),
        table.oid(),
        table.name(),
        selected,
        mentioned,
        !source.batchQuery().isEmpty() || words.contains(SqlText.fold(table.alias())),
        words,
        pages ? table.leaves().stream().collect(Collectors.toMap(Leaf::oid, Leaf::sql)) : null,
        pages && table.kind() == Table.Kind.INHERITED ? WalkSql.touching(source, "true") : null);
  }
}
