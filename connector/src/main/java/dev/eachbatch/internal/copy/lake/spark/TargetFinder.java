package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.FingerprintSql;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.Listed;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentSkipListMap;
import org.slf4j.LoggerFactory;

/** Finds the copy of each table in a namespace. */
final class TargetFinder {
  private final Namespace namespace;
  private final DatabaseState origin;

  private final Map<String, LakeTable> copies = new ConcurrentSkipListMap<>();

  private final Map<String, SyncState> states = new ConcurrentSkipListMap<>();

  /** Looks at all its tables. One that cannot be loaded matters only if it is asked for. */
  TargetFinder(Namespace namespace, DatabaseState origin, PerTableRunner work) {
    this.namespace = namespace;
    this.origin = origin;
    namespace.recall();
    work.each(
        namespace.tables(),
        name -> name,
        name -> {
          try {
            LakeTable copy = new LakeTable(namespace, name);
            copy.state()
                .filter(state -> state.source().sameAs(origin.source()))
                .ifPresent(state -> states.put(name, state));
            copies.put(name, copy);
          } catch (Exception e) {
            LoggerFactory.getLogger(TargetFinder.class)
                .info("Passing over the table {} of {}.", name, namespace, e);
          }
        },
        () -> {});
  }

  /** Those of the copies of this database, by the copy's name. */
  Map<String, SyncState> states() {
    return states;
  }

  LakeTable copy(String name) {
    return Objects.requireNonNullElseGet(copies.get(name), () -> new LakeTable(namespace, name));
  }

  /**
   * The name of each table's copy. One that exists keeps its name when a second schema comes or
   * goes, or else its readers would be left with old rows.
   */
  Map<PlannedTable, String> names(List<PlannedTable> tables, boolean severalSchemas) {
    Map<PlannedTable, String> names = new LinkedHashMap<>();
    for (PlannedTable table : tables) {
      Listed relation = table.chosen().relation();
      String plain = namespace.legal(relation.name());
      String qualified = namespace.legal(relation.schema() + "_" + relation.name());
      List<String> choices = severalSchemas ? List.of(qualified, plain) : List.of(plain, qualified);
      names.put(
          table,
          choices.stream()
              .flatMap(name -> AnyCase.matches(states.keySet(), name).stream())
              .filter(name -> requireNonNull(states.get(name)).table().equals(table.name()))
              .findFirst()
              .orElse(choices.get(0)));
    }
    return names;
  }

  /** Leaves out the tables that fail, and tells the work of them. */
  List<TableSyncPlan> of(Session session, Map<PlannedTable, String> names, PerTableRunner work) {
    Map<Long, Map<String, TextRow>> catalog = new HashMap<>();
    session
        .rows(
            FingerprintSql.columns(
                names.keySet().stream().map(table -> table.target().table().oid()).toList()))
        .forEach(
            row ->
                catalog
                    .computeIfAbsent(row.number("relation"), unused -> new HashMap<>())
                    .put(row.text("attname"), row));
    List<TableSyncPlan> pairs = new ArrayList<>();
    names.forEach(
        (table, name) ->
            work.attempt(
                table.name(),
                () -> {
                  List<String> rivals =
                      names.keySet().stream()
                          .filter(other -> name.equalsIgnoreCase(names.get(other)))
                          .map(PlannedTable::name)
                          .toList();
                  Errors.refuse(
                      rivals.size() > 1
                          && !(states.containsKey(name)
                              && states.get(name).table().equals(table.name())),
                      "%s would have the same copy, %s. Exclude all but one, and sync those into other namespaces.",
                      String.join(" and ", rivals),
                      SparkSql.shown(namespace.parts(name)));
                  LakeTable copy = copy(name);
                  if (AnyCase.matches(states.keySet(), name).isEmpty()
                      && copy.state()
                          .filter(state -> state.source().sameAs(origin.source()))
                          .isPresent()) {
                    // Its choices have not been checked.
                    throw Errors.changed(
                        "%s could not be loaded as this run began, or was created since. Run it again.",
                        copy);
                  }
                  pairs.add(
                      new TableSyncPlan(
                          session,
                          origin,
                          table,
                          copy,
                          catalog.getOrDefault(table.target().table().oid(), Map.of())));
                }));
    return pairs;
  }
}
