package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.TableDefinition;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.job.spark.CopyJob;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.Target;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.lake.NamespaceChoices;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.SqlText;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.LoggerFactory;

/** A sync: brings each table of a namespace to the job's moment, by a commit of its own. */
public final class LakeTarget implements Target<SyncedTable> {
  /** The change scans take about this share of a run's time. */
  private static final double SCAN_SHARE = 0.3;

  private final Namespace namespace;
  private final JobContext job;
  private final LakeTables existing;

  /** These copies are not synced by this run, but their state has the SQL of masks. */
  private final List<LakeTable> showingMasks = new ArrayList<>();

  private LakeTarget(Namespace namespace, JobContext job) {
    this.namespace = namespace;
    this.job = job;
    existing = new LakeTables(namespace, job);
  }

  public static Outcome sync(CopyRequest request, String name, boolean dryRun) {
    return Namespace.runJob(
        request,
        name,
        "sync",
        (namespace, job) -> CopyJob.run(job, new LakeTarget(namespace, job), dryRun));
  }

  @Override
  public CopyKind kind() {
    return CopyKind.NAMESPACE;
  }

  @Override
  public List<StoredChoices> remembered() {
    return existing.states().values().stream().map(SyncState::stored).toList();
  }

  @Override
  public List<StoredChoices> storedChoices(Set<String> tables) {
    return new NamespaceChoices(existing.states().values(), tables).binding();
  }

  @Override
  public List<SyncedTable> pair(List<PlannedTable> planned) {
    Set<String> chosen = new HashSet<>(job.failures().tables());
    planned.forEach(table -> chosen.add(table.name()));
    boolean severalSchemas =
        chosen.stream().map(name -> SqlText.path(name).get(0)).distinct().count() > 1;
    Map<PlannedTable, String> names = new LinkedHashMap<>();
    Map<String, List<String>> rivals = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    for (PlannedTable table : planned) {
      String name = existing.nameFor(table, severalSchemas);
      names.put(table, name);
      rivals.computeIfAbsent(name, unused -> new ArrayList<>()).add(table.name());
    }
    List<SyncedTable> tables = new ArrayList<>();
    names.forEach(
        (table, name) -> {
          List<String> wanting = requireNonNull(rivals.get(name));
          job.scheduler()
              .attempt(table.name(), () -> tables.add(existing.pair(table, name, wanting)));
        });
    existing
        .states()
        .forEach(
            (name, state) -> review(existing.get(name), state, chosen.contains(state.table())));
    return tables;
  }

  @Override
  public void check(SyncedTable table) {
    if (table.state().isEmpty()) {
      return;
    }
    SyncState state = table.state().get();
    Errors.refuse(
        !table.columnChanges().foreign().isEmpty(),
        "%s has columns that %s lacks and that no sync has made: %s. A sync would drop them. Save what you need of them, drop them, and sync again.",
        table.copy(),
        table.name(),
        String.join(", ", table.columnChanges().foreign()));
    if (!table.source().chosen().newlyHidden(state.stored()).isEmpty()
        && !table.columnChanges().migrations().isEmpty()) {
      job.warn(
          "The history of %s still has the values that are now hidden. Expire its snapshots, or run Delta's VACUUM."
              .formatted(table.copy()));
    }
  }

  @Override
  public boolean isEmpty() {
    return existing.states().isEmpty();
  }

  /**
   * A catalog may keep its files where Hadoop cannot write. The sync then has no lock file, and of
   * two runs the second to commit fails.
   */
  @Override
  public RunLock lock(List<SyncedTable> tables) {
    if (tables.isEmpty()) {
      return RunLock.none();
    }
    namespace.create();
    Set<String> names =
        tables.stream().map(table -> table.copy().name().toLowerCase(Locale.ROOT)).collect(toSet());
    Optional<RunLock> lock;
    try {
      lock = job.lock(namespace.folder(), names);
    } catch (RuntimeException | LinkageError e) {
      LoggerFactory.getLogger(LakeTarget.class)
          .info("There can be no lock file in the folder of {}: {}", namespace, e.toString());

      return RunLock.none();
    }
    if (lock.isEmpty()) {
      throw Errors.changed(
          "Another sync is writing to %s. Run this one again when that has ended. If it was killed, try again in a minute.",
          namespace);
    }
    return lock.get();
  }

  @Override
  public Map<SyncedTable, TableResult> write(
      List<SyncedTable> tables, StoredChoices choices, boolean replaced, RunLock lock) {
    for (LakeTable copy : showingMasks) {
      job.scheduler()
          .attempt(copy.toString(), () -> copy.store(copy.refresh().state().orElseThrow()));
    }
    ProgressListener listener = job.request().listener();
    Map<SyncedTable, Changes> changes =
        Changes.scan(
            job,
            tables,
            SyncedTable::expectsDeletes,
            (rows, share) -> listener.progress(rows, SCAN_SHARE * share));
    Set<SyncedTable> surveyed = surveyFirst(tables, changes);
    Set<String> chosen =
        choices.memory().tables().stream().map(ChoiceMemory.RememberedTable::name).collect(toSet());
    long generation = new NamespaceChoices(existing.states().values(), chosen).generation(replaced);
    long mostHashed =
        KeySet.mostHashed(tables.stream().mapToLong(table -> table.source().described().rows()));
    List<TableSync> syncs = new ArrayList<>();
    for (SyncedTable table : tables) {
      if (!job.failures().tables().contains(table.name())) {
        // Only one copy is updated when a table that is not chosen appears, so that costs one
        // commit.
        TableCommit commits =
            new TableCommit(
                table, () -> goal(table.source(), choices, generation), lock, syncs.isEmpty());
        syncs.add(
            new TableSync(
                table,
                commits,
                Optional.ofNullable(changes.get(table)),
                surveyed.contains(table),
                mostHashed));
      }
    }
    double start = changes.isEmpty() ? 0 : SCAN_SHARE;
    return SyncRounds.run(
        job, syncs, (rows, share) -> listener.progress(rows, start + (1 - start) * share));
  }

  /** A sync never drops a table, since its copy may be all that is left of the rows. */
  @Override
  public List<TableResult> removed(List<SyncedTable> tables) {
    return List.of();
  }

  /** Warns of an existing copy that shows its masks, or that its job no longer keeps current. */
  private void review(LakeTable copy, SyncState state, boolean chosen) {
    if (copy.showsMasks()) {
      job.warn(
          "An earlier eachbatch has left the SQL of the masks in the history of %s. If that has a salt, expire the history or change the salt."
              .formatted(copy));
      if (!chosen) {
        showingMasks.add(copy);
      }
    }
    if (!chosen && state.choices().include().equals(job.request().choices().include())) {
      job.warn(
          "%s is no longer kept current, since %s is gone or excluded. Drop it when you no longer need its rows."
              .formatted(copy, state.table()));
    }
  }

  /**
   * Finds types that hold all the values of each table where no read would fail on one that does
   * not fit: it would become NULL, or version 1 has rounded it in the copy. Returns those tables.
   */
  private Set<SyncedTable> surveyFirst(
      List<SyncedTable> tables, Map<SyncedTable, Changes> changes) {
    boolean asNull = job.options().get(Option.ON_UNREPRESENTABLE).equals("null");
    Predicate<SyncedTable> rounded =
        table -> table.state().filter(state -> state.memory().ofVersionOne()).isPresent();
    List<SyncedTable> wanted = tables.stream().filter(rounded.or(table -> asNull)).toList();
    // The rows of a later copy fit already, so all are surveyed only if a changed one does not.
    Set<SyncedTable> fitting =
        wanted.stream()
            .filter(rounded.negate().and(changes::containsKey))
            .collect(Collectors.toCollection(HashSet::new));
    fitting.removeAll(
        ValueSurvey.adapt(job, fitting, table -> requireNonNull(changes.get(table)).slices())
            .keySet());
    Map<SyncedTable, PlannedTable> retyped =
        ValueSurvey.adapt(job, ListUtils.removeAll(wanted, fitting));
    retyped.forEach(SyncedTable::retype);
    changes.keySet().removeAll(retyped.keySet());
    return Set.copyOf(wanted);
  }

  private SyncState goal(PlannedTable table, StoredChoices choices, long generation) {
    TableDefinition definition = table.definition();
    List<ChoiceMemory.RememberedTable> own =
        choices.memory().tables().stream()
            .filter(each -> each.name().equals(table.name()))
            .toList();
    String distrust =
        definition.doubt().isEmpty() ? "" : "the last sync could not tell which of its rows change";
    List<String> key = MergeKey.of(table).isPresent() ? table.key() : List.of();
    return new SyncState(
        SyncState.VERSION,
        job.database().source(),
        table.name(),
        job.database().moment(),
        0,
        SyncState.UNKNOWN_COMMIT,
        0,
        choices.choices(),
        choices.options(),
        choices.memory().with(own),
        generation,
        table.columns().adapted(),
        definition.fingerprint(),
        ColumnChanges.numbers(table),
        key,
        table.countedDeletes(),
        distrust);
  }
}
