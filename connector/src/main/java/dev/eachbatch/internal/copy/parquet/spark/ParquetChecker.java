package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.toMap;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.TableFailures.Policy;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.job.spark.ChangeScan;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Manifest.ColumnEntry;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.PartCheck.TableFiles;
import dev.eachbatch.internal.copy.parquet.spark.PartCheck.Verdict;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.verify.spark.Checker;
import dev.eachbatch.internal.copy.verify.spark.Finding;
import dev.eachbatch.internal.copy.verify.spark.VerifyJob;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;

/** Checks an export's files against its manifest, and their rows against the database. */
public final class ParquetChecker implements Checker {
  private static final int MOST_PARTS_NAMED = 3;

  private final JobContext job;
  private final ExportFolder dir;
  private final SharedFolder shared;
  private final Manifest manifest;

  /** The verdict on a part, whose rows were compared with the database's if it is paired. */
  private record CheckedPart(Part part, boolean paired, Verdict verdict) {}

  private ParquetChecker(JobContext job, ExportFolder dir, Manifest manifest) {
    this.job = job;
    this.dir = dir;
    this.shared = new SharedFolder(dir.folder(), "");
    this.manifest = manifest;
  }

  /** Returns whether the path leads to an export, complete or not. */
  public static boolean isExport(SparkSession spark, String path) {
    return ParquetTarget.folder(spark, path).begun();
  }

  public static Outcome verify(CopyRequest request, String path) {
    ExportFolder dir = ParquetTarget.folder(request.spark(), path);
    try (JobContext job = new JobContext(request, "verify", dir.folder().toString(), Policy.STOP)) {
      Optional<Manifest> manifest = dir.manifest(job.database().source());
      Errors.refuse(
          manifest.isEmpty(),
          "There is no export in %s. To verify a sync, set up its catalog as you did for the sync.",
          job.copy());
      if (!manifest.orElseThrow().complete()) {
        String note = "The export in " + job.copy() + " is not complete. Run export again.";
        return new Outcome(false, false, List.of(), List.of(note), job.database().moment());
      }
      return VerifyJob.run(job, new ParquetChecker(job, dir, manifest.get()));
    }
  }

  @Override
  public Map<StoredChoices, List<StoredTable>> tables() {
    return Map.of(
        manifest.stored(), manifest.tables().stream().map(ParquetChecker::stored).toList());
  }

  @Override
  public Map<StoredTable, Finding> compare(Map<StoredTable, PlannedTable> present) {
    Map<String, ExportedTable> comparable =
        ExportedTable.all(present.values(), List.of(), Optional.of(manifest), job.copy()).stream()
            .filter(ParquetChecker::hasSameColumns)
            .collect(toMap(ExportedTable::name, table -> table));
    Map<String, List<PartCheck>> checks = new LinkedHashMap<>();
    for (TableEntry table : manifest.tables()) {
      checks.put(table.name(), checks(table, Optional.ofNullable(comparable.get(table.name()))));
    }
    Map<String, List<Verdict>> verdicts =
        job.scheduler()
            .runTasks(checks, name -> name, Verdict.class, job.request().listener(), some -> {});
    Set<String> misfits = misfits(comparable, verdicts);
    Map<String, String> stray = dir.strayFiles(manifest);

    Map<StoredTable, Finding> findings = new HashMap<>();
    Set<String> damagedFiles = new HashSet<>();
    for (TableEntry table : manifest.tables()) {
      List<Verdict> own = requireNonNull(verdicts.get(table.name()));
      List<CheckedPart> parts = checkedParts(requireNonNull(checks.get(table.name())), own);
      List<CheckedPart> damaged =
          parts.stream().filter(each -> each.verdict.damage() != null).toList();
      damaged.forEach(each -> damagedFiles.add(each.part.file()));
      Finding finding;
      if (!damaged.isEmpty() || stray.containsKey(table.name())) {
        String others =
            stray.containsKey(table.name()) ? " Its folder " + stray.get(table.name()) : "";
        finding = Finding.damaged(table.size(), (describe(table, damaged) + others).strip());
      } else if (misfits.contains(table.name())) {
        finding = Finding.misfit(table.size(), manifest.memory());
      } else if (!comparable.containsKey(table.name())) {
        finding = Finding.otherColumns(table.size());
      } else {
        finding = compareRows(table, parts, own.stream().mapToLong(Verdict::balance).sum());
      }
      findings.put(stored(table), finding);
    }
    if (findings.values().stream().anyMatch(finding -> finding.state() == State.DAMAGED)) {
      recordDamage(damagedFiles);
    }
    return findings;
  }

  /** Returns a check of each part in their order, and then one of each slice that has no part. */
  private List<PartCheck> checks(TableEntry table, Optional<ExportedTable> now) {
    Set<String> unchecked = now.map(found -> found.source().unchecked()).orElse(Set.of());
    List<String> key = Collections.disjoint(table.key(), unchecked) ? table.key() : List.of();
    TableFiles files = new TableFiles(shared, table.folder(), key, unchecked);
    List<PlannedPart> planned = now.map(found -> found.partsLike(table.parts())).orElse(List.of());
    Optional<XminTrust> trust =
        now.map(found -> found.source().trust(table.fingerprint(), found.moments()));
    boolean whole = planned.size() == 1 && table.parts().size() == 1;
    // Only ranges of pages can be paired by where they start.
    Function<Part, Object> place =
        part -> whole ? table.name() : part.storage().isEmpty() ? new Object() : part.start();
    Map<Object, PlannedPart> unpaired = new LinkedHashMap<>();
    planned.forEach(each -> unpaired.put(place.apply(each.part()), each));
    List<PartCheck> checks = new ArrayList<>();
    for (Part part : table.parts()) {
      Optional<PlannedPart> match = Optional.ofNullable(unpaired.remove(place.apply(part)));
      ChangeScan scan = match.flatMap(each -> each.scanFor(part, trust.orElseThrow())).orElse(null);
      checks.add(new PartCheck(files, part, match.map(PlannedPart::slice).orElse(null), scan));
    }
    unpaired.values().forEach(each -> checks.add(new PartCheck(files, null, each.slice(), null)));
    return checks;
  }

  /** Surveys the tables with a value that could not be read, and fails if no type would hold it. */
  private Set<String> misfits(
      Map<String, ExportedTable> tables, Map<String, List<Verdict>> verdicts) {
    Map<ExportedTable, List<String>> errors = new LinkedHashMap<>();
    verdicts.forEach(
        (name, own) ->
            own.stream()
                .flatMap(verdict -> Stream.ofNullable(verdict.valueError()))
                .forEach(error -> errors.putIfAbsent(requireNonNull(tables.get(name)), error)));
    Set<ExportedTable> misfits = ValueSurvey.adapt(job, errors.keySet()).keySet();
    errors.keySet().removeAll(misfits);
    errors.forEach((table, error) -> job.failures().add(table.name(), Errors.unpack(error)));
    return misfits.stream().map(ExportedTable::name).collect(toSet());
  }

  /** The next export finds a wrong checksum by itself, but must be told of wrong rows. */
  private void recordDamage(Set<String> files) {
    if (!dir.manifest(manifest.source()).equals(Optional.of(manifest))) {
      throw Errors.changed("An export has changed %s meanwhile. Verify it again.", job.copy());
    }
    try {
      dir.recordDamage(files);
      job.warn("Run export again, which writes each damaged part anew.");
    } catch (EachBatchException e) {
      job.warn("Delete the damaged files, and run export again. " + e.getMessage());
    }
  }

  /** The balance is that of all parts together, so rows that have only moved leave it at 0. */
  private static Finding compareRows(TableEntry table, List<CheckedPart> parts, long balance) {
    if (balance == 0) {
      return Finding.equal(table.size());
    }
    List<CheckedPart> differing =
        parts.stream().filter(each -> each.paired && each.verdict.balance() != 0).toList();
    return Finding.changed(
        table.size(), differing.isEmpty() ? "Its rows have changed." : describe(table, differing));
  }

  private static List<CheckedPart> checkedParts(List<PartCheck> checks, List<Verdict> verdicts) {
    List<CheckedPart> parts = new ArrayList<>();
    for (int i = 0; i < checks.size(); i++) {
      Part part = checks.get(i).part();
      if (part != null) {
        parts.add(new CheckedPart(part, checks.get(i).slice() != null, verdicts.get(i)));
      }
    }
    return parts;
  }

  private static String describe(TableEntry table, List<CheckedPart> parts) {
    StringJoiner text = new StringJoiner(" ");
    for (CheckedPart each : parts.subList(0, Math.min(parts.size(), MOST_PARTS_NAMED))) {
      String name =
          each.part.hasFile() ? each.part.file() : "The empty part of " + each.part.range();
      String what = requireNonNullElse(each.verdict.damage(), "its rows have changed");
      text.add(name + ": " + what + Finding.seeKeys(table.key(), each.verdict.keys()));
    }
    if (parts.size() > MOST_PARTS_NAMED) {
      text.add("So with %d more parts.".formatted(parts.size() - MOST_PARTS_NAMED));
    }
    return text.toString();
  }

  /** Compares only the name of a column whose mask is not known, since that decides its type. */
  private static boolean hasSameColumns(ExportedTable table) {
    Set<String> unchecked = table.source().unchecked();
    Function<ColumnEntry, Object> known =
        column -> unchecked.contains(column.name()) ? column.name() : column;
    List<ColumnEntry> exported = table.earlier().orElseThrow().columns();
    return table.columns().stream()
        .map(known)
        .toList()
        .equals(exported.stream().map(known).toList());
  }

  private static StoredTable stored(TableEntry table) {
    return new StoredTable(table.name(), table.folder());
  }
}
