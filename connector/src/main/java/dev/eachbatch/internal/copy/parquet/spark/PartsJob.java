package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.DatabaseJob;
import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.job.spark.PlannedTable;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.parquet.EarlierParts;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.model.Moment;
import dev.eachbatch.internal.options.Option;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Stages each part that has changed. It begins with the types that the copy has, or the usual ones.
 * A table with a value that those cannot hold is then surveyed, and written with types that do.
 */
record PartsJob(
    DatabaseJob job,
    ExportFolder dir,
    SharedFolder shared,
    String compression,
    Moment moment,
    Outcome.Listener listener) {
  List<WrittenTable> write(List<ExportedTable> planned, Manifest manifest) {
    List<ExportFolder.Receipt> receipts = dir.receipts();
    EarlierParts earlier = new EarlierParts(moment, Optional.of(manifest), receipts, dir.damage());
    // No read would fail at a number that version 1 has rounded, or at one that becomes NULL. And a
    // run that was cut short has not stored its types.
    boolean surveyFirst =
        manifest.memory().ofVersionOne()
            || !receipts.isEmpty()
            || job.options().get(Option.ON_UNREPRESENTABLE).equals("null");
    List<ExportedTable> tables = surveyFirst ? surveyed(planned) : planned;
    List<PartExport> chores = chores(tables, earlier, !surveyFirst);
    dir.keepStaged(
        chores.stream()
            .flatMap(chore -> Stream.ofNullable(chore.earlier()))
            .map(found -> found.part().file())
            .collect(toSet()));
    Map<String, WrittenTable> written = run(tables, chores);
    List<ExportedTable> misfits =
        written.values().stream()
            .filter(table -> table.done().stream().anyMatch(PartExport.Done::misfit))
            .map(WrittenTable::table)
            .toList();
    if (!misfits.isEmpty()) {
      List<ExportedTable> adapted = surveyed(misfits);
      written.putAll(run(adapted, chores(adapted, earlier, false)));
    }
    return List.copyOf(written.values());
  }

  private List<ExportedTable> surveyed(List<ExportedTable> tables) {
    Map<PlannedTable, List<TableSlice>> shares = new LinkedHashMap<>();
    tables.forEach(table -> shares.put(table.planned(), table.planned().shares()));
    Map<PlannedTable, PlannedTable> adapted =
        ValueSurvey.adapt(
            job,
            shares,
            dir.folder().toString(),
            (table, error) -> {
              throw Errors.about(table, error);
            });
    return tables.stream()
        .map(table -> table.with(adapted.getOrDefault(table.planned(), table.planned())))
        .toList();
  }

  /** The largest tables first, so that no large part is left for the end. */
  private List<PartExport> chores(
      List<ExportedTable> tables, EarlierParts earlier, boolean tentative) {
    return tables.stream()
        .map(table -> table.parts(earlier))
        .sorted(
            Comparator.comparingLong(
                parts -> -parts.stream().mapToLong(part -> part.share().bytes()).sum()))
        .flatMap(
            parts ->
                IntStream.range(0, parts.size())
                    .mapToObj(
                        i -> {
                          Part part = parts.get(i).part();
                          return new PartExport(
                              shared,
                              compression,
                              parts.get(i),
                              i,
                              earlier.at(part.stamp(), part.fromPage()).orElse(null),
                              tentative);
                        }))
        .toList();
  }

  /** By folder, in the order of the tables. */
  private Map<String, WrittenTable> run(List<ExportedTable> tables, List<PartExport> chores) {
    Map<String, WrittenTable> written = new LinkedHashMap<>();
    tables.forEach(
        table -> written.put(table.folder(), new WrittenTable(table, new ArrayList<>())));
    job.run(
            tables.stream().map(ExportedTable::planned).toList(),
            chores,
            PartExport.Done.class,
            dir.folder().toString(),
            listener,
            this::record)
        .forEach(
            (place, done) ->
                requireNonNull(written.get(chores.get(place).planned().folder())).done().add(done));
    return written;
  }

  /** So that a run that follows a crash can keep them. */
  private void record(Collection<PartExport.Done> some) {
    List<Part> parts =
        some.stream()
            .filter(PartExport.Done::written)
            .map(PartExport.Done::part)
            .filter(part -> !part.stamp().isEmpty())
            .toList();
    if (!parts.isEmpty()) {
      dir.record(moment, parts);
    }
  }
}
