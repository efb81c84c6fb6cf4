package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.parquet.RunLock;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.RowOptions;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.Function;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.SparkSession;
import org.slf4j.LoggerFactory;

/** Brings the copies in a namespace to the database's present moment. */
public final class Syncer {
  /** About what the surveys take of a run's time. */
  private static final double SURVEY_SHARE = 0.3;

  private final Namespace namespace;
  private final DatabaseJob job;
  private final StoredChoices stored;
  private final long generation;
  private final DatabaseState origin;
  private final boolean first;
  private final PerTableRunner work;
  private final String runner;
  private final List<TableSyncPlan> pairs = new ArrayList<>();
  private final List<String> notes = new ArrayList<>();

  /** The copies that this run leaves alone, and whose property has the SQL of masks. */
  private final List<LakeTable> showingMasks = new ArrayList<>();

  /** Makes every check that needs no row. */
  private Syncer(Namespace namespace, DatabaseJob job, Choices choices) {
    this.namespace = namespace;
    this.job = job;
    origin = job.origin();
    work = new PerTableRunner(namespace.spark, "sync");
    // A snapshot of the user's outlives the run, so it cannot show whether that is alive.
    runner = job.ownSnapshot().orElseGet(() -> UUID.randomUUID().toString());
    Selection selection = job.select(choices);
    TargetFinder found = new TargetFinder(namespace, origin, work);
    NamespaceChoices checked =
        new NamespaceChoices(selection, found.states().values(), namespace.toString());
    stored = new StoredChoices(choices.stored(), RowOptions.of(job.options()), selection.memory());
    generation = checked.generation;
    first = found.states().isEmpty();
    notes.addAll(checked.replaced);
    Set<String> chosen = ConcurrentHashMap.newKeySet();
    List<PlannedTable> tables =
        job.plan(
            origin,
            selection,
            (table, error) -> {
              chosen.add(table);
              work.fail(table, error);
            });
    tables.forEach(table -> chosen.add(table.name()));
    Map<PlannedTable, String> names =
        found.names(
            tables, chosen.stream().map(name -> SqlText.path(name).get(0)).distinct().count() > 1);
    for (TableSyncPlan pair : found.of(job.session(), names, work)) {
      work.attempt(pair.source.name(), () -> admit(pair));
    }
    notes.addAll(PlannedTable.advice(tables));
    found
        .states()
        .forEach(
            (name, state) -> {
              if (found.copy(name).showsMasks()) {
                notes.add(
                    "An earlier eachbatch has left the SQL of the masks in the history of %s. If that has a salt, expire the history or change the salt."
                        .formatted(found.copy(name)));
                if (!chosen.contains(state.table()) && state.settled()) {
                  showingMasks.add(found.copy(name));
                }
              }
              if (!chosen.contains(state.table())
                  && state.choices().include().equals(choices.include())) {
                notes.add(
                    "%s is no longer kept current, since %s is gone or excluded. Drop it when you no longer need its rows."
                        .formatted(found.copy(name), state.table()));
              }
            });
    notes.forEach(LoggerFactory.getLogger(Syncer.class)::warn);
  }

  public static Outcome sync(
      SparkSession spark,
      Options options,
      Choices choices,
      String name,
      Outcome.Listener listener) {
    return run(spark, options, choices, name, syncer -> syncer.sync(listener));
  }

  /** Makes the checks of a sync, and writes nothing. */
  public static Outcome dryRun(SparkSession spark, Options options, Choices choices, String name) {
    return run(spark, options, choices, name, Syncer::dryRun);
  }

  private static Outcome run(
      SparkSession spark,
      Options options,
      Choices choices,
      String name,
      Function<Syncer, Outcome> work) {
    return Namespace.with(
        spark,
        name,
        "sync",
        namespace -> {
          try (DatabaseJob job = new DatabaseJob(spark, options, "sync")) {
            return work.apply(new Syncer(namespace, job, choices));
          }
        });
  }

  private void admit(TableSyncPlan pair) {
    SyncStateLock.requireFree(job.session().under(Optional.empty()), pair, runner);
    if (pair.source.target().server().standby()
        && pair.state
            .flatMap(state -> state.breach(origin.moment()))
            .equals(Optional.of(Moment.ReloadReason.BEHIND))) {
      throw Errors.changed(
          "%s is ahead of this standby. Run it again when the standby has caught up.", pair.copy);
    }
    pair.columnChanges
        .map(ColumnChanges::losses)
        .filter(losses -> !losses.isEmpty())
        .ifPresent(
            losses -> {
              throw Errors.configuration(
                  "%s would lose data: in %s, %s. Save what you need of it. Then drop those columns of the copy, or drop the copy and delete %s, and sync again.",
                  pair.copy,
                  pair.source.name(),
                  losses.entrySet().stream()
                      .map(each -> "column \"" + each.getKey() + "\" " + each.getValue())
                      .collect(joining(", and ")),
                  pair.copy.location());
            });
    pairs.add(pair);
    if (pair.state.isEmpty() && !first) {
      notes.add(Outcome.newTable(pair.source.name()));
    }
    if (pair.state
        .filter(
            state ->
                !Collections.disjoint(
                    List.of(pair.copy.schema().fieldNames()), newlyHidden(pair, state)))
        .isPresent()) {
      notes.add(
          "The history of %s still has the values that are now hidden. Expire its snapshots, or run Delta's VACUUM."
              .formatted(pair.copy));
    }
  }

  private static Set<String> newlyHidden(TableSyncPlan pair, SyncState state) {
    Set<String> hidden = new HashSet<>(pair.source.chosen().dropped());
    hidden.addAll(state.memory().ofVersionOne() ? Set.of() : pair.source.chosen().masks().keySet());
    state
        .memory()
        .tables()
        .forEach(own -> own.hidden().forEach(column -> hidden.remove(column.name())));
    return hidden;
  }

  private Outcome dryRun() {
    job.handOver(sources(), 0);
    work.finish("");
    return new Outcome(
        true,
        pairs.stream()
            .map(
                pair ->
                    new Outcome.Table(
                            pair.source.name(),
                            "PLANNED",
                            pair.source.strategy(),
                            Outcome.Amount.ofShares(pair.source.shares()),
                            Outcome.Amount.NONE,
                            pair.state.isEmpty()
                                ? "It would be copied to " + pair.copy + "."
                                : pair.distrust
                                    .map(why -> "All of it would be read, since " + why + ".")
                                    .orElse(""))
                        .saying(remarks(pair)))
            .toList(),
        notes);
  }

  private Outcome sync(Outcome.Listener listener) {
    showingMasks.forEach(
        copy ->
            work.attempt(copy.toString(), () -> copy.store(copy.refresh().state().orElseThrow())));
    if (pairs.isEmpty()) {
      return run(listener);
    }
    namespace.create();
    try (RunLock lock =
        namespace
            .lock(
                job,
                origin,
                pairs.stream()
                    .map(pair -> pair.copy.name().toLowerCase(Locale.ROOT))
                    .collect(toSet()))
            .orElse(null)) {
      if (lock == null && job.ownSnapshot().isEmpty()) {
        notes.add(
            "There can be no lock file in the folder of %s, and a snapshotId does not show that this run is alive. Start no second sync beside it."
                .formatted(namespace));
      }
      return run(listener);
    }
  }

  private Outcome run(Outcome.Listener listener) {
    Worker.Setup setup = job.handOver(sources(), Long.MAX_VALUE);
    List<TableSyncPlan> surveyed = pairs.stream().filter(TableSyncPlan::surveyed).toList();
    double start = surveyed.isEmpty() ? 0 : SURVEY_SHARE;
    Map<TableSyncPlan, Changes> changes =
        Changes.of(
            job,
            surveyed,
            namespace.toString(),
            (rows, share) -> listener.progress(rows, start * share));
    adaptTypes(changes);
    long expected =
        1
            + pairs.stream()
                .mapToLong(
                    pair ->
                        Optional.ofNullable(changes.get(pair))
                            .map(Changes::count)
                            .orElseGet(pair.source.target().table()::rows))
                .sum();
    Map<TableSyncPlan, Outcome.Table> done = new ConcurrentHashMap<>();
    try (Readers readers = new Readers(namespace.spark, setup)) {
      work.each(
          pairs.stream()
              .sorted(Comparator.comparingLong(pair -> -pair.source.target().table().bytes()))
              .toList(),
          pair -> pair.source.name(),
          pair ->
              done.put(
                  pair,
                  new TableSync(pair, readers, goal(pair), runner, pair.equals(pairs.get(0)))
                      .run(Optional.ofNullable(changes.get(pair)))),
          () ->
              listener.progress(
                  readers.rows(),
                  start
                      + (1 - start)
                          / 2
                          * (Math.min(1, (double) readers.rows() / expected)
                              + (double) done.size() / pairs.size())));
      listener.progress(readers.rows(), 1);
    }
    work.finish(
        done.isEmpty()
            ? ""
            : done.size() == 1
                ? "The other table is current."
                : "The other %d tables are current.".formatted(done.size()));
    return new Outcome(
        true,
        pairs.stream().map(pair -> requireNonNull(done.get(pair)).saying(remarks(pair))).toList(),
        notes);
  }

  /**
   * Gives each table types that hold all its values, before a row is written. The rows that a copy
   * has fit already, unless version 1 has rounded them. So the others are surveyed, and all only if
   * one of those does not fit.
   */
  private void adaptTypes(Map<TableSyncPlan, Changes> changes) {
    Map<PlannedTable, List<TableSlice>> some = new LinkedHashMap<>();
    Map<PlannedTable, List<TableSlice>> all = new LinkedHashMap<>();
    for (TableSyncPlan pair : pairs) {
      if (changes.containsKey(pair) && !pair.state.orElseThrow().memory().ofVersionOne()) {
        some.put(pair.source, changes.get(pair).shares());
      } else {
        all.put(pair.source, pair.source.shares());
      }
    }
    Set<String> failed = new HashSet<>();
    BiConsumer<String, EachBatchException> fail =
        (table, error) -> {
          failed.add(table);
          work.fail(table, error);
        };
    ValueSurvey.adapt(job, some, namespace.toString(), fail)
        .keySet()
        .forEach(table -> all.put(table, table.shares()));
    Map<PlannedTable, PlannedTable> adapted =
        ValueSurvey.adapt(job, all, namespace.toString(), fail);
    pairs.removeIf(pair -> failed.contains(pair.source.name()));
    pairs.replaceAll(
        pair ->
            adapted.containsKey(pair.source)
                ? new TableSyncPlan(pair, adapted.get(pair.source))
                : pair);
    pairs.stream()
        .flatMap(pair -> pair.source.columns().changes().stream())
        .forEach(
            note -> {
              LoggerFactory.getLogger(Syncer.class).warn(note);
              notes.add(note);
            });
  }

  private List<String> remarks(TableSyncPlan pair) {
    return ListUtils.union(
        pair.state.isEmpty() && !first ? List.of(Outcome.NEW) : List.of(),
        pair.source.columns().remarks());
  }

  private SyncState goal(TableSyncPlan pair) {
    return SyncState.of(
            origin,
            pair.source.name(),
            stored,
            generation,
            pair.source.columns().adapted(),
            pair.facts.stamp())
        .distrusted(
            pair.source.doubt().isPresent()
                ? "the last sync could not tell which of its rows change"
                : "");
  }

  private List<PlannedTable> sources() {
    return pairs.stream().map(pair -> pair.source).toList();
  }
}
