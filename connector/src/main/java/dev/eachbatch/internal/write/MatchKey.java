package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.range.IndexMatch;
import dev.eachbatch.internal.plan.resolve.ColumnResolver;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.slf4j.LoggerFactory;

/** Settles the columns and the index by which a write finds its rows. */
final class MatchKey {
  private final ResolvedTable target;
  private final TargetFacts facts;
  private final Options options;
  private final Table table;
  private final Operation operation;

  MatchKey(WriteTarget write) {
    this.target = write.resolved();
    this.facts = write.facts();
    this.options = target.options();
    this.table = target.table();
    this.operation = options.get(Option.OPERATION);
  }

  /**
   * Returns matchKey or the primary key, if the DataFrame has it. Only an insert can do without.
   */
  List<Column> among(List<Column> given) {
    List<String> names = options.find(Option.MATCH_KEY).orElseGet(table::primaryKey);
    List<Column> key = new ColumnResolver(target).columns("matchKey column", names);
    if (!key.isEmpty() && given.containsAll(key)) {
      return key;
    }
    boolean needed = operation != Operation.INSERT || options.has(Option.MATCH_KEY);
    Errors.refuse(
        needed && key.isEmpty(),
        "operation=%s needs matchKey, since %s has no primary key.",
        operation,
        table.name());
    Errors.refuse(
        needed,
        "operation=%s finds rows by (%s), which the DataFrame does not have. Add those columns, or set matchKey.",
        operation,
        String.join(", ", names));
    return List.of();
  }

  /** Returns the key as its index orders it. It refuses a key that no suitable index has. */
  List<KeyColumn> indexed(List<Column> key, List<Set<Column>> defaults) {
    if (operation == Operation.INSERT) {
      return key.stream().map(Column::plain).toList();
    }
    List<String> names = key.stream().map(Column::name).toList();
    String create = IndexSql.create(table, names.stream().map(IndexSql::column).toList());
    Optional<Index> partial =
        table.indexes().stream()
            .filter(index -> index.unique() && index.partial() && isOn(index, names))
            .findFirst();
    boolean exactlyUnique =
        facts.deferrable(key)
            || (partial.isPresent() && options.has(Option.INDEX_WHERE))
            || table.indexes().stream()
                .anyMatch(index -> index.unique() && !index.partial() && isOn(index, names));
    Errors.refuse(
        !exactlyUnique && partial.isPresent() && operation == Operation.UPSERT,
        "The unique index of %s on (%s) is partial. Set indexWhere to its condition: %s",
        table.name(),
        String.join(", ", names),
        partial.map(Index::predicate).orElse(""));
    Errors.refuse(
        operation == Operation.UPSERT && !exactlyUnique,
        "operation=upsert needs a unique index of %s on exactly (%s). Choose another matchKey, or run: %s;",
        table.name(),
        String.join(", ", names),
        create.replaceFirst("INDEX", "UNIQUE INDEX"));
    IndexMatch match =
        partial.isPresent() && options.has(Option.INDEX_WHERE)
            ? new IndexMatch(inOrder(partial.get(), names), true)
            : target.requireMatch(key);
    if (!match.unique() && !exactlyUnique) {
      LoggerFactory.getLogger(MatchKey.class)
          .warn(
              "matchKey {} is not unique in {}: each row is written to all that it matches, however many those are.",
              names,
              table.name());
    }
    for (Column column : key) {
      Errors.refuse(
          defaults.stream().anyMatch(columns -> columns.contains(column)),
          "operation=%s finds rows by column \"%s\", which cannot be DEFAULT. Give its value, or insert those rows.",
          operation,
          column.name());
    }
    return match.columns();
  }

  private static boolean isOn(Index index, List<String> names) {
    return index.columns().stream().map(KeyColumn::name).collect(toSet()).equals(Set.copyOf(names));
  }

  private static List<KeyColumn> inOrder(Index index, List<String> names) {
    return index.columns().stream()
        .sorted(Comparator.comparing(column -> names.indexOf(column.name())))
        .toList();
  }
}
