package dev.eachbatch.internal.snapshot;

import dev.eachbatch.internal.model.CatalogDependencies;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.sql.Source;
import dev.eachbatch.internal.postgres.sql.WalkSql;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Collectors;

/** Works out what a read relies on in the catalog, for {@link SnapshotGuard} to watch. */
public final class DependencyFinder {
  private DependencyFinder() {}

  /**
   * Returns the dependencies of a read's statements.
   *
   * @param pages whether the statements read ranges of pages, and not of keys
   */
  public static CatalogDependencies of(
      Table table,
      Source source,
      Optional<Key> key,
      List<Column> columns,
      List<List<ColumnConstraint>> constraints,
      boolean pages) {
    Set<String> words = new HashSet<>(SqlText.names(source.batchQuery()));
    source.indexed().forEach(sql -> words.addAll(SqlText.names(sql)));
    source.filters().forEach(sql -> words.addAll(SqlText.names(sql)));
    if (table.kind() == Table.Kind.QUERY) {
      words.addAll(SqlText.names(table.sql()));
      // The query may select these columns with a star, and so never name them.
      columns.forEach(column -> words.add(column.name()));
    }
    Set<String> mentioned = new HashSet<>(words);
    // From PostgreSQL 17, the planner folds IS NULL to false once a column is NOT NULL.
    constraints.stream()
        .flatMap(List::stream)
        .filter(bound -> bound.op() == Op.IS_NULL)
        .forEach(bound -> mentioned.add(bound.column()));
    key.ifPresent(walked -> walked.columnsIn(table).forEach(c -> mentioned.add(c.name())));
    Map<String, Long> selected = new LinkedHashMap<>();
    columns.forEach(c -> c.origin().ifPresent(origin -> selected.put(c.name(), origin.type())));
    return new CatalogDependencies(
        UUID.randomUUID(),
        table.oid(),
        table.name(),
        selected,
        mentioned,
        !source.batchQuery().isEmpty() || words.contains(SqlText.fold(table.alias())),
        words,
        table.leaves().stream().collect(Collectors.toMap(Leaf::oid, Leaf::sql)),
        pages && !table.sql().startsWith(Table.ONLY),
        pages && table.hasHeirs() ? WalkSql.touching(source, "true") : null);
  }
}
