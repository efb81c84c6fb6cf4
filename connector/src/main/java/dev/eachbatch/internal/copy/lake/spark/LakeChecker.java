package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.SliceFrames;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.ChoiceMemory;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.verify.spark.Checker;
import dev.eachbatch.internal.copy.verify.spark.Finding;
import dev.eachbatch.internal.copy.verify.spark.VerifyJob;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiFunction;
import org.apache.spark.sql.SparkSession;

/** Checks the tables of a namespace against the database. */
public final class LakeChecker implements Checker {
  private final JobContext job;
  private final LakeTables existing;

  private LakeChecker(Namespace namespace, JobContext job) {
    this.job = job;
    existing = new LakeTables(namespace, job);
    Errors.refuse(
        existing.states().isEmpty(),
        "There is no export in a folder of that name, and %s has no copy of this database.",
        namespace);
  }

  /** Returns whether the text could name a namespace of a catalog that has been configured. */
  public static boolean isNamespace(SparkSession spark, String text) {
    return Namespace.isMeant(spark, text);
  }

  public static Outcome verify(CopyRequest request, String name) {
    return Namespace.runJob(
        request,
        name,
        "verify",
        (namespace, job) -> VerifyJob.run(job, new LakeChecker(namespace, job)));
  }

  @Override
  public Map<StoredChoices, List<StoredTable>> tables() {
    Map<StoredChoices, Map<String, SyncState>> groups = new LinkedHashMap<>();
    existing
        .states()
        .forEach(
            (name, state) ->
                groups
                    .computeIfAbsent(
                        state.stored().with(ChoiceMemory.NONE), unused -> new LinkedHashMap<>())
                    .put(name, state));
    Map<StoredChoices, List<StoredTable>> tables = new LinkedHashMap<>();
    groups.forEach(
        (choices, states) ->
            tables.put(
                choices.with(
                    ChoiceMemory.NONE.with(
                        states.values().stream()
                            .flatMap(state -> state.memory().tables().stream())
                            .toList())),
                states.entrySet().stream()
                    .map(each -> new StoredTable(each.getValue().table(), each.getKey()))
                    .toList()));
    return tables;
  }

  @Override
  public Map<StoredTable, Finding> compare(Map<StoredTable, PlannedTable> present) {
    Map<SyncedTable, StoredTable> stored = new LinkedHashMap<>();
    present.forEach(
        (table, source) -> {
          Runnable pair =
              () -> stored.put(existing.pair(source, table.location(), List.of()), table);
          job.scheduler().attempt(table.name(), pair);
        });
    List<SyncedTable> tables = List.copyOf(stored.keySet());
    ProgressListener listener = job.request().listener();
    Map<SyncedTable, Changes> changes =
        Changes.scan(job, tables, table -> false, (rows, share) -> listener.progress(0, 0));
    Set<SyncedTable> misfits = ValueSurvey.adapt(job, tables).keySet();
    BiFunction<SyncedTable, SliceFrames, Finding> check =
        (table, frames) -> {
          try (CachedFrames cached = new CachedFrames()) {
            return new TableCheck(table, frames, cached)
                .run(Optional.ofNullable(changes.get(table)), misfits.contains(table));
          }
        };
    long rows = tables.stream().mapToLong(table -> table.source().described().rows()).sum();
    Map<StoredTable, Finding> findings = new HashMap<>();
    job.scheduler()
        .runQueries(tables, rows, listener, check)
        .forEach((table, finding) -> findings.put(requireNonNull(stored.get(table)), finding));
    return findings;
  }
}
