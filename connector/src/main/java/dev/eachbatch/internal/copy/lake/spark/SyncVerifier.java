package dev.eachbatch.internal.copy.lake.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.lake.SyncState;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.Memory;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;
import org.apache.spark.sql.SparkSession;

/**
 * Checks the copies in a namespace against the database, each by the choices that it was made with.
 */
public final class SyncVerifier {
  private final Namespace namespace;
  private final DatabaseJob job;
  private final Choices given;
  private final PerTableRunner work;
  private final Map<String, Outcome.Table> found = new ConcurrentSkipListMap<>();

  private SyncVerifier(Namespace namespace, DatabaseJob job, Choices given) {
    this.given = given;
    this.namespace = namespace;
    this.job = job;
    this.work = new PerTableRunner(namespace.spark, "verify");
  }

  /** Whether the text names a namespace of Iceberg's or Delta's, or means to. */
  public static boolean isNamespace(SparkSession spark, String text) {
    return Namespace.isMeant(spark, text);
  }

  public static Outcome verify(
      SparkSession spark, Options options, Choices given, String name, Outcome.Listener listener) {
    return Namespace.with(
        spark,
        name,
        "verify",
        namespace -> {
          try (DatabaseJob job = new DatabaseJob(spark, options, "verify")) {
            return new SyncVerifier(namespace, job, given).verify(listener);
          }
        });
  }

  private Outcome verify(Outcome.Listener listener) {
    List<TableSyncPlan> pairs = pairs(job.origin());
    List<PlannedTable> sources = pairs.stream().map(pair -> pair.source).toList();
    Worker.Setup setup = job.handOver(sources, Long.MAX_VALUE);
    Map<TableSyncPlan, Changes> changes =
        Changes.of(
            job,
            pairs.stream().filter(TableSyncPlan::surveyed).toList(),
            namespace.toString(),
            (rows, share) -> listener.progress(0, 0));
    Map<PlannedTable, List<TableSlice>> shares = new LinkedHashMap<>();
    sources.forEach(table -> shares.put(table, table.shares()));
    Set<PlannedTable> misfits =
        ValueSurvey.adapt(job, shares, namespace.toString(), work::fail).keySet();
    long expected = 1 + pairs.stream().mapToLong(pair -> pair.source.target().table().rows()).sum();
    try (Readers readers = new Readers(namespace.spark, setup)) {
      work.each(
          pairs,
          pair -> pair.source.name(),
          pair -> {
            try (CachedFrames kept = new CachedFrames()) {
              found.put(
                  pair.source.name() + " " + pair.copy,
                  new CopyCheck(pair, readers, kept)
                      .run(Optional.ofNullable(changes.get(pair)), misfits.contains(pair.source))
                      .saying(List.of(pair.source.uncheckedRemark())));
            }
          },
          () -> listener.progress(readers.rows(), Math.min(1, (double) readers.rows() / expected)));
    }
    work.finish("");
    return new Outcome(
        found.values().stream().noneMatch(table -> table.state().equals("DAMAGED")),
        List.copyOf(found.values()),
        ListUtils.union(PlannedTable.advice(sources), PlannedTable.uncheckedNote(sources)));
  }

  /** Those that can be compared. It notes the tables that are new or gone. */
  private List<TableSyncPlan> pairs(DatabaseState origin) {
    TargetFinder copies = new TargetFinder(namespace, origin, work);
    Map<String, SyncState> states = copies.states();
    Errors.refuse(
        states.isEmpty(),
        "There is no export in a folder of that name, and %s has no copy of this database.",
        namespace);
    List<StoredChoices> stored =
        states.values().stream()
            .map(state -> new StoredChoices(state.choices(), state.options(), Memory.NONE))
            .distinct()
            .toList();
    StoredChoices.requireMasks(given, stored, namespace.toString());
    if (stored.stream().noneMatch(each -> each.agreeWith(job.session(), given))) {
      throw StoredChoices.disagreement(namespace.toString());
    }
    Set<String> copied = states.values().stream().map(SyncState::table).collect(toSet());
    List<TableSyncPlan> pairs = new ArrayList<>();
    for (List<String> alike :
        states.keySet().stream()
            .collect(
                groupingBy(
                    name ->
                        List.of(
                            requireNonNull(states.get(name)).choices(),
                            requireNonNull(states.get(name)).options())))
            .values()) {
      SyncState made = requireNonNull(states.get(alike.get(0)));
      Map<String, EachBatchException> unreadable = new ConcurrentHashMap<>();
      Map<String, PlannedTable> present = new HashMap<>();
      job.plan(origin, made.stored().toVerify(job.session(), given), unreadable::put)
          .forEach(table -> present.put(table.name(), table));
      Stream.concat(present.keySet().stream(), unreadable.keySet().stream())
          .filter(table -> !copied.contains(table))
          .forEach(table -> changed(table, Outcome.NEW));
      Map<PlannedTable, String> names = new HashMap<>();
      for (String name : alike) {
        String table = requireNonNull(states.get(name)).table();
        EachBatchException error = unreadable.get(table);
        if (present.containsKey(table)) {
          names.put(present.get(table), name);
        } else if (error == null || error.kind() == Kind.CONFIGURATION) {
          changed(table, error == null ? "It is gone." : "" + error.getMessage());
        } else {
          work.fail(table, error);
        }
      }
      pairs.addAll(copies.of(job.session(), names, work));
    }
    return pairs;
  }

  private void changed(String table, String detail) {
    found.put(
        table,
        new Outcome.Table(table, "CHANGED", "", Outcome.Amount.NONE, Outcome.Amount.NONE, detail));
  }
}
