package dev.eachbatch.internal.copy.lake.spark;

import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.ListedRelation;
import dev.eachbatch.internal.model.DatabaseId;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentSkipListMap;
import org.slf4j.LoggerFactory;

/** The tables of a namespace as a run begins, and which of them is the copy of which source. */
final class LakeTables {
  private final Namespace namespace;
  private final DatabaseId database;
  private final Map<String, LakeTable> tables = new ConcurrentSkipListMap<>();
  private final Map<String, SyncState> states = new ConcurrentSkipListMap<>();

  /** Loads all the tables. One that cannot be loaded matters only if a source needs its name. */
  LakeTables(Namespace namespace, JobContext job) {
    this.namespace = namespace;
    this.database = job.database().source();
    namespace.recall();
    job.scheduler().onThreads(namespace.tables(), name -> name, this::load, () -> {});
  }

  /** Returns the state of each copy of this database, by the copy's name. */
  Map<String, SyncState> states() {
    return states;
  }

  LakeTable get(String name) {
    return Objects.requireNonNullElseGet(tables.get(name), () -> new LakeTable(namespace, name));
  }

  /**
   * Returns the name of a table's copy. An existing copy keeps its name when a second schema comes
   * or goes, or else its readers would be left with old rows.
   */
  String nameFor(PlannedTable table, boolean severalSchemas) {
    ListedRelation relation = table.chosen().relation();
    String plain = namespace.legal(relation.name());
    String qualified = namespace.legal(relation.schema() + "_" + relation.name());
    List<String> preferred = severalSchemas ? List.of(qualified, plain) : List.of(plain, qualified);
    return preferred.stream()
        .flatMap(name -> AnyCase.matches(states.keySet(), name).stream())
        .filter(name -> isCopyOf(name, table))
        .findFirst()
        .orElse(preferred.get(0));
  }

  /** Pairs a table with the copy of that name, which the {@code rivals} would all like to have. */
  SyncedTable pair(PlannedTable table, String name, List<String> rivals) {
    Errors.refuse(
        rivals.size() > 1 && !isCopyOf(name, table),
        "%s would have the same copy, %s. Exclude all but one, and sync those into other namespaces.",
        String.join(" and ", rivals),
        SparkSql.shown(namespace.parts(name)));
    LakeTable copy = get(name);
    if (AnyCase.matches(states.keySet(), name).isEmpty() && ownState(copy).isPresent()) {
      // The choices that this copy has stored have not been checked.
      throw Errors.changed(
          "%s could not be loaded as this run began, or was created since. Run it again.", copy);
    }
    return new SyncedTable(table, copy, database);
  }

  private boolean isCopyOf(String name, PlannedTable table) {
    SyncState state = states.get(name);
    return state != null && state.table().equals(table.name());
  }

  private Optional<SyncState> ownState(LakeTable table) {
    return table.state().filter(state -> state.source().sameAs(database));
  }

  private void load(String name) {
    try {
      LakeTable table = new LakeTable(namespace, name);
      ownState(table).ifPresent(state -> states.put(name, state));
      tables.put(name, table);
    } catch (Exception e) {
      LoggerFactory.getLogger(LakeTables.class)
          .info("Passing over the table {} of {}.", name, namespace, e);
    }
  }
}
