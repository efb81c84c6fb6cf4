package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.Outcome.Amount;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.parquet.EarlierParts;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.RunLock;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.copy.selection.RowOptions;
import dev.eachbatch.internal.copy.selection.Selection;
import dev.eachbatch.internal.copy.selection.StoredChoices;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.spark.compat.HadoopSettings;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.sql.SparkSession;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Brings a folder to the database's present moment, and moves no more than it must. */
public final class Exporter {
  private static final Logger LOG = LoggerFactory.getLogger(Exporter.class);

  private final DatabaseJob job;
  private final ExportFolder dir;
  private final Choices choices;
  private final DatabaseState origin;
  private final Selection selection;
  private final Optional<Manifest> found;
  private final List<ExportedTable> tables;
  private final List<String> notes = new ArrayList<>();

  /** Makes every check that needs no row. */
  private Exporter(DatabaseJob job, ExportFolder dir, Choices choices) {
    this.job = job;
    this.dir = dir;
    this.choices = choices;
    origin = job.origin();
    found = dir.manifest(origin.source());
    selection = job.select(choices);
    notes.addAll(
        StoredChoices.check(
            selection,
            found.map(Manifest::stored).stream().toList(),
            found
                    .filter(
                        manifest -> manifest.tables().isEmpty() && manifest.obsolete().isEmpty())
                    .isPresent()
                ? StoredChoices.Target.EMPTY_FOLDER
                : StoredChoices.Target.FOLDER,
            dir.folder().toString()));
    tables =
        ExportedTable.all(
            job.plan(
                origin,
                selection,
                (table, error) -> {
                  throw error;
                }),
            found);
    dir.requireRoom(tables.stream().map(ExportedTable::folder).collect(toSet()));
    notes.addAll(PlannedTable.advice(planned()));
    notes.forEach(LOG::warn);
  }

  /** Makes every check of an export, and writes nothing. */
  public static Outcome dryRun(SparkSession spark, Options options, Choices choices, String path) {
    ExportFolder dir = folder(spark, path);
    PartWriter.compression(spark, dir.folder().configuration());
    try (DatabaseJob job = new DatabaseJob(spark, options, "export")) {
      return new Exporter(job, dir, choices).dryRun();
    }
  }

  public static Outcome export(
      SparkSession spark,
      Options options,
      Choices choices,
      String path,
      Outcome.Listener listener) {
    ExportFolder dir = folder(spark, path);
    String compression = PartWriter.compression(spark, dir.folder().configuration());
    try (DatabaseJob job = new DatabaseJob(spark, options, "export")) {
      return new Exporter(job, dir, choices).export(compression, listener);
    }
  }

  static ExportFolder folder(SparkSession spark, String path) {
    return new ExportFolder(new Folder(path, HadoopSettings.of(spark)));
  }

  private Outcome dryRun() {
    job.handOver(planned(), 0);
    return outcome(
        tables.stream()
            .map(
                table ->
                    new Outcome.Table(
                            table.name(),
                            "PLANNED",
                            table.planned().strategy(),
                            Amount.ofShares(
                                table.parts(EarlierParts.NONE).stream()
                                    .map(PlannedPart::share)
                                    .toList()),
                            Amount.NONE,
                            "")
                        .saying(table.remarks()))
            .toList(),
        found);
  }

  private Outcome export(String compression, Outcome.Listener listener) {
    try (RunLock lock =
        RunLock.take(
                dir.folder(),
                job.session().under(Optional.empty()),
                origin,
                job.ownSnapshot(),
                Set.of())
            .orElseThrow(
                () ->
                    Errors.unavailable(
                        "Another export to %s is running. Wait for it to end. If it was killed, try again in a minute.",
                        dir.folder()))) {
      if (!dir.manifest(origin.source()).equals(found)) {
        throw Errors.changed(
            "Another export has changed %s as this one began. Run it again.", dir.folder());
      }
      Manifest earlier = dir.open(manifest(List.of()), lock);
      SharedFolder shared = new SharedFolder(dir.folder(), lock.file());
      List<WrittenTable> written =
          new PartsJob(job, dir, shared, compression, origin.moment(), listener)
              .write(tables, earlier);
      Map<String, Long> left = RowsLeft.count(job, shared, written);
      Manifest next = manifest(written.stream().map(WrittenTable::entry).toList());
      dir.replace(earlier, next, lock);
      written.forEach(table -> table.table().planned().columns().changes().forEach(this::warn));
      dir.strangers(next)
          .forEach(
              (table, files) -> warn("The folder of " + table + " " + Verifier.strangers(files)));
      return outcome(
          written.stream()
              .map(table -> table.outcome(left.getOrDefault(table.table().name(), 0L)))
              .toList(),
          Optional.of(earlier));
    }
  }

  private Manifest manifest(List<Manifest.Table> entries) {
    return Manifest.of(
        origin,
        new StoredChoices(choices.stored(), RowOptions.of(job.options()), selection.memory()),
        entries);
  }

  /** Adds the tables that are gone, and names those that are new. */
  private Outcome outcome(List<Outcome.Table> present, Optional<Manifest> earlier) {
    Map<String, Manifest.Table> gone = new LinkedHashMap<>();
    earlier.ifPresent(
        manifest -> manifest.tables().forEach(table -> gone.put(table.name(), table)));
    boolean first = gone.isEmpty();
    List<Outcome.Table> all = new ArrayList<>();
    for (Outcome.Table table : present) {
      boolean added = gone.remove(table.name()) == null && !first;
      all.add(added ? table.saying(List.of(Outcome.NEW)) : table);
      if (added) {
        warn(Outcome.newTable(table.name()));
      }
    }
    gone.values()
        .forEach(
            table ->
                all.add(
                    new Outcome.Table(
                        table.name(),
                        "REMOVED",
                        table.strategy(),
                        Amount.NONE,
                        Amount.NONE,
                        table.rows(),
                        "")));
    return new Outcome(true, all, notes);
  }

  private void warn(String note) {
    LOG.warn(note);
    notes.add(note);
  }

  private List<PlannedTable> planned() {
    return tables.stream().map(ExportedTable::planned).toList();
  }
}
