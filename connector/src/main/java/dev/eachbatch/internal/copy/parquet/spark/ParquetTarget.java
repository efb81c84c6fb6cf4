package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.changes.Stamps;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.Outcome;
import dev.eachbatch.internal.copy.job.RunLock;
import dev.eachbatch.internal.copy.job.TableFailures.Policy;
import dev.eachbatch.internal.copy.job.TableResult;
import dev.eachbatch.internal.copy.job.TableResult.State;
import dev.eachbatch.internal.copy.job.spark.CopyJob;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.job.spark.JobContext;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.Target;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.parquet.EarlierParts;
import dev.eachbatch.internal.copy.parquet.EarlierParts.EarlierPart;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.PendingUpload;
import dev.eachbatch.internal.copy.parquet.StagedParts;
import dev.eachbatch.internal.copy.parquet.spark.PartExport.Action;
import dev.eachbatch.internal.copy.parquet.spark.PartExport.Reuse;
import dev.eachbatch.internal.copy.parquet.spark.PartExport.StagedPart;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.copy.selection.ChosenTable;
import dev.eachbatch.internal.copy.selection.ListedRelation;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.spark.compat.Caches;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.commons.collections4.CollectionUtils;
import org.apache.spark.sql.SparkSession;

/** An export: stages each part that has changed, and then switches all tables over at once. */
public final class ParquetTarget implements Target<ExportedTable> {
  private final JobContext job;
  private final ExportFolder dir;
  private final String compression;
  private final Optional<Manifest> found;

  /**
   * The rows of each part that is a pending upload, and so cannot be read back, by the part's name.
   */
  private final Map<String, TableSlice> uploaded = new HashMap<>();

  /** All the tables of this run, in the order of the manifest. */
  private List<ListedRelation> chosen = List.of();

  private final Map<String, String> stamps = new TreeMap<>();

  /** The entries that stay as they are without a plan, by name. */
  private Map<String, TableEntry> kept = Map.of();

  private ParquetTarget(JobContext job, ExportFolder dir, String compression) {
    this.job = job;
    this.dir = dir;
    this.compression = compression;
    found = dir.manifest(job.database().source());
  }

  public static Outcome export(CopyRequest request, String path, boolean dryRun) {
    ExportFolder dir = folder(request.spark(), path);
    String compression = PartWriter.compression(request.spark(), dir.folder().configuration());
    try (JobContext job = new JobContext(request, "export", dir.folder().toString(), Policy.STOP)) {
      return CopyJob.run(job, new ParquetTarget(job, dir, compression), dryRun);
    }
  }

  static ExportFolder folder(SparkSession spark, String path) {
    return new ExportFolder(new Folder(path, HadoopSettings.of(spark)));
  }

  @Override
  public CopyKind kind() {
    return isEmpty() && found.stream().allMatch(manifest -> manifest.obsolete().isEmpty())
        ? CopyKind.EMPTY_FOLDER
        : CopyKind.FOLDER;
  }

  @Override
  public List<StoredChoices> remembered() {
    return found.map(Manifest::stored).stream().toList();
  }

  @Override
  public List<StoredChoices> storedChoices(Set<String> tables) {
    return remembered();
  }

  @Override
  public Map<String, TableResult> keep(List<ChosenTable> tables) {
    Stamps now = job.stamps(tables);
    chosen = tables.stream().map(ChosenTable::relation).toList();
    stamps.putAll(now.byName());
    if (found.filter(Manifest::complete).isPresent() && !job.throttled()) {
      kept = KeptTables.find(tables, now, found.orElseThrow(), dir);
    }
    Map<String, TableResult> results = new HashMap<>();
    kept.forEach(
        (name, entry) ->
            results.put(
                name, TableResult.of(name, State.UNCHANGED, entry.strategy(), entry.size(), "")));
    return results;
  }

  @Override
  public List<ExportedTable> pair(List<PlannedTable> planned) {
    List<ListedRelation> unplanned =
        chosen.stream().filter(table -> kept.containsKey(table.sql())).toList();
    List<ExportedTable> tables = ExportedTable.all(planned, unplanned, found, job.copy());
    dir.requireRoom(tables.stream().map(ExportedTable::folder).collect(toSet()));
    return tables;
  }

  @Override
  public boolean isEmpty() {
    return entries().isEmpty();
  }

  @Override
  public RunLock lock(List<ExportedTable> tables) {
    Optional<RunLock> lock = job.lock(dir.folder(), Set.of());
    if (lock.isEmpty()) {
      throw Errors.unavailable(
          "Another export to %s is running. Wait for it to end. If it was killed, try again in a minute.",
          dir.folder());
    }
    return lock.get();
  }

  @Override
  public Map<ExportedTable, TableResult> write(
      List<ExportedTable> tables, StoredChoices choices, boolean replaced, RunLock lock) {
    if (!dir.manifest(job.database().source()).equals(found)) {
      throw Errors.changed(
          "Another export has changed %s as this one began. Run it again.", dir.folder());
    }
    Manifest earlier = dir.open(Manifest.of(job.database(), choices, List.of(), Map.of()), lock);
    SharedFolder shared = new SharedFolder(dir.folder(), lock.file());
    Map<ExportedTable, List<StagedPart>> staged = stage(tables, earlier, shared);
    if (tables.isEmpty()) {
      // No task has told the listener of the end.
      job.request().listener().progress(0, 1);
    }
    Map<ExportedTable, TableEntry> entries = new LinkedHashMap<>();
    staged.forEach(
        (table, parts) ->
            entries.put(table, table.entry(parts.stream().map(StagedPart::part).toList())));
    Map<ExportedTable, Long> deleted = DeletedRows.count(job, shared, entries, uploaded);

    Map<String, TableEntry> all = new HashMap<>(kept);
    entries.values().forEach(entry -> all.put(entry.name(), entry));
    List<TableEntry> ordered =
        chosen.stream().flatMap(table -> Stream.ofNullable(all.get(table.sql()))).toList();
    tables.stream().filter(ParquetTarget::inDoubt).forEach(table -> stamps.remove(table.name()));
    Manifest next = Manifest.of(job.database(), choices, ordered, stamps);
    dir.replace(earlier, next, lock);
    renewCaches(earlier, next);
    dir.strayFiles(next)
        .forEach((table, files) -> job.warn("The folder of " + table + " " + files));

    Map<ExportedTable, TableResult> results = new HashMap<>();
    for (ExportedTable table : tables) {
      TableEntry entry = requireNonNull(entries.get(table));
      boolean same = table.earlier().map(TableEntry::files).equals(Optional.of(entry.files()));
      State state = same ? State.UNCHANGED : State.WRITTEN;
      List<Part> written = parts(requireNonNull(staged.get(table)), Action.WRITTEN);
      TableResult result =
          TableResult.of(entry.name(), state, entry.strategy(), entry.size(), table.forecast());
      results.put(
          table, result.moving(Amount.sum(written, Part::size), deleted.getOrDefault(table, 0L)));
    }
    return results;
  }

  @Override
  public List<TableResult> removed(List<ExportedTable> tables) {
    Set<String> names = tables.stream().map(ExportedTable::name).collect(toSet());
    List<TableResult> removed = new ArrayList<>();
    for (TableEntry entry : entries()) {
      if (!names.contains(entry.name()) && !kept.containsKey(entry.name())) {
        TableResult result =
            TableResult.of(entry.name(), State.REMOVED, entry.strategy(), Amount.NONE, "");
        removed.add(result.moving(Amount.NONE, entry.rows()));
      }
    }
    return removed;
  }

  /**
   * Stages the parts with the types that the copy has, or the usual ones. Only a table with a value
   * that those cannot hold is surveyed, and staged again with types that do.
   */
  private Map<ExportedTable, List<StagedPart>> stage(
      List<ExportedTable> tables, Manifest manifest, SharedFolder shared) {
    EarlierParts earlier = dir.earlierParts(manifest);
    // No read would fail on a number that version 1 has rounded in a kept part, or on one that
    // becomes NULL. And the manifest lacks the types of a run that has failed.
    boolean surveyFirst =
        manifest.memory().ofVersionOne()
            || earlier.anyStaged()
            || job.options().get(Option.ON_UNREPRESENTABLE).equals("null");
    if (surveyFirst) {
      ValueSurvey.adapt(job, tables).forEach(ExportedTable::retype);
    }
    Map<ExportedTable, List<PartExport>> tasks = tasks(tables, earlier, shared, !surveyFirst);
    Stream<Reuse> reused =
        tasks.values().stream()
            .flatMap(List::stream)
            .flatMap(task -> Stream.ofNullable(task.earlier()));
    earlier.keepStaged(reused.map(each -> each.part().file()).collect(toSet()));
    Map<ExportedTable, List<StagedPart>> staged = run(tasks);
    List<ExportedTable> again =
        tables.stream()
            .filter(
                table ->
                    !parts(requireNonNull(staged.get(table)), Action.FAILED_ON_VALUE).isEmpty())
            .toList();
    ValueSurvey.adapt(job, again).forEach(ExportedTable::retype);
    staged.putAll(run(tasks(again, earlier, shared, false)));
    return staged;
  }

  private Map<ExportedTable, List<PartExport>> tasks(
      List<ExportedTable> tables, EarlierParts earlier, SharedFolder shared, boolean tentative) {
    Map<ExportedTable, List<PartExport>> tasks = new LinkedHashMap<>();
    for (ExportedTable table : tables) {
      // A table in doubt is likely to differ, and comparing first would then read it twice.
      Map<Part.Start, EarlierPart> usable =
          inDoubt(table)
              ? Map.of()
              : earlier.of(table.name(), table.folder(), table.columns(), table.source()::trust);
      List<PartExport> own = new ArrayList<>();
      for (PlannedPart part :
          table.parts(start -> Optional.ofNullable(usable.get(start)).map(EarlierPart::part))) {
        Reuse reuse = Reuse.of(part, usable.get(part.part().start()));
        own.add(
            new PartExport(
                shared, table.folder(), compression, part, own.size(), reuse, tentative));
      }
      tasks.put(table, own);
    }
    return tasks;
  }

  private Map<ExportedTable, List<StagedPart>> run(Map<ExportedTable, List<PartExport>> tasks) {
    Map<ExportedTable, List<StagedPart>> staged =
        job.scheduler()
            .runTasks(
                tasks,
                ExportedTable::name,
                StagedPart.class,
                job.request().listener(),
                this::record);
    staged.forEach(
        (table, parts) ->
            IntStream.range(0, parts.size())
                .filter(i -> parts.get(i).upload() != null)
                .forEach(
                    i ->
                        uploaded.put(
                            parts.get(i).part().file(),
                            requireNonNull(tasks.get(table)).get(i).planned().slice())));
    return staged;
  }

  /** Writes a receipt for newly staged parts, so that a run after a crash can keep them. */
  private void record(Map<ExportedTable, List<StagedPart>> finished) {
    List<TableEntry> entries = new ArrayList<>();
    finished.forEach(
        (table, staged) -> {
          List<Part> written = parts(staged, Action.WRITTEN);
          if (!written.isEmpty() && !inDoubt(table)) {
            entries.add(table.entry(written));
          }
        });
    List<PendingUpload> uploads =
        finished.values().stream()
            .flatMap(List::stream)
            .filter(part -> part.action() == Action.WRITTEN)
            .flatMap(part -> Stream.ofNullable(part.upload()))
            .toList();
    if (!entries.isEmpty() || !uploads.isEmpty()) {
      StagedParts.record(dir.folder(), job.database().moment(), entries, uploads);
    }
  }

  private void renewCaches(Manifest earlier, Manifest next) {
    Set<String> changed = new TreeSet<>();
    for (TableEntry entry : CollectionUtils.disjunction(earlier.tables(), next.tables())) {
      // A query may also have been given the whole export as its path.
      changed.addAll(List.of("", entry.folder()));
    }
    Caches.renewUnder(job.request().spark(), changed.stream().map(dir.folder()::path).toList());
  }

  private List<TableEntry> entries() {
    return found.map(Manifest::tables).orElse(List.of());
  }

  private static boolean inDoubt(ExportedTable table) {
    return table.source().definition().doubt().isPresent();
  }

  private static List<Part> parts(List<StagedPart> staged, Action action) {
    return staged.stream().filter(each -> each.action() == action).map(StagedPart::part).toList();
  }
}
