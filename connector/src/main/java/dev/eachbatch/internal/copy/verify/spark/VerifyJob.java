package dev.eachbatch.internal.copy.verify.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.selection.GivenChoices;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.verify.spark.Checker.StoredTable;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;

/** Verifies a copy of either kind against the database, by the choices that it was made with. */
public final class VerifyJob {
  private final JobContext job;
  private final Map<StoredTable, PlannedTable> present = new LinkedHashMap<>();

  /** Why each other table of the copy cannot be compared. */
  private final Map<StoredTable, String> absent = new HashMap<>();

  /** The tables that the copy's choices would take today. */
  private final Set<String> chosen = new HashSet<>();

  private VerifyJob(JobContext job) {
    this.job = job;
  }

  /** Returns a result for each table of the copy and each new one, in the order of their names. */
  public static Outcome run(JobContext job, Checker checker) {
    return new VerifyJob(job).verify(checker);
  }

  private Outcome verify(Checker checker) {
    Map<StoredChoices, List<StoredTable>> stored = checker.tables();
    GivenChoices given = job.givenChoices();
    given.check(stored.keySet(), job.copy());
    stored.forEach((choices, tables) -> plan(given.select(choices), tables));
    Map<StoredTable, Finding> findings = checker.compare(present);
    job.failures().throwIfAny(0);

    List<TableResult> results = new ArrayList<>();
    for (StoredTable table : stored.values().stream().flatMap(List::stream).toList()) {
      results.add(
          result(table, Optional.ofNullable(findings.get(table)))
              .taking(job.scheduler().timeSpent(table.name())));
      chosen.remove(table.name());
    }
    chosen.forEach(
        name -> results.add(TableResult.of(name, State.CHANGED, "", Amount.NONE, TableResult.NEW)));
    results.sort(Comparator.comparing(TableResult::name));
    boolean ok = results.stream().noneMatch(result -> result.state() == State.DAMAGED);
    boolean equal =
        !results.isEmpty()
            && results.stream().allMatch(result -> result.state() == State.EQUAL)
            && present.values().stream().allMatch(table -> table.chosen().unchecked().isEmpty());
    return new Outcome(ok, equal, results, job.notes(), job.database().moment());
  }

  /** Finds the source of each of the tables that were made with one set of choices. */
  private void plan(Selection selection, List<StoredTable> tables) {
    Set<String> copied = tables.stream().map(StoredTable::name).collect(toSet());
    Map<String, String> unreadable = new ConcurrentHashMap<>();
    BiConsumer<String, EachBatchException> failed =
        (table, error) -> {
          // Choices that no longer fit a table mean that it has changed. A new table needs no
          // grant.
          if (error.kind() == Kind.CONFIGURATION
              || (error.kind() == Kind.PERMISSION && !copied.contains(table))) {
            unreadable.put(table, String.valueOf(error.getMessage()));
          } else {
            job.failures().add(table, error);
          }
        };
    Map<String, PlannedTable> planned =
        job.plan(selection, failed).stream().collect(toMap(PlannedTable::name, table -> table));
    chosen.addAll(planned.keySet());
    chosen.addAll(unreadable.keySet());
    for (StoredTable table : tables) {
      PlannedTable source = planned.get(table.name());
      if (source == null) {
        absent.put(
            table, unreadable.getOrDefault(table.name(), "It is gone, or no longer chosen."));
      } else {
        present.put(table, source);
      }
    }
  }

  private TableResult result(StoredTable table, Optional<Finding> finding) {
    PlannedTable source = present.get(table);
    if (source == null) {
      Amount size = finding.map(Finding::size).orElse(Amount.NONE);
      Finding gone =
          finding
              .filter(found -> found.state() == State.DAMAGED)
              .orElseGet(() -> Finding.changed(size, requireNonNull(absent.get(table))));
      return TableResult.of(table.name(), gone.state(), "", size, gone.detail());
    }
    Finding found = finding.orElseThrow();
    TableResult result =
        TableResult.of(
            table.name(), found.state(), source.strategy(), found.size(), found.detail());
    if (!source.chosen().conditions().isEmpty() || !source.chosen().omitted().isEmpty()) {
      job.warn(
          "The copy has only the chosen rows of %s. The others were not compared."
              .formatted(table.name()));
    }
    Set<String> unchecked = source.chosen().unchecked();
    if (unchecked.isEmpty()) {
      return result;
    }
    job.warn(
        "Masked columns were not compared. To compare them too, give verify the copy's masks.");
    return result.saying(
        List.of(
            "Not compared, since verify was not given the mask: "
                + String.join(", ", unchecked)
                + "."));
  }
}
