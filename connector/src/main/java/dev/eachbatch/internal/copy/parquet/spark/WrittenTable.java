package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.job.spark.Outcome;
import dev.eachbatch.internal.copy.parquet.Manifest;
import dev.eachbatch.internal.copy.parquet.Part;
import java.util.List;

/** One table of an export, once each of its parts is staged or proved unchanged. */
record WrittenTable(ExportedTable table, List<PartExport.Done> done) {
  Manifest.Table entry() {
    return table.entry(parts());
  }

  List<Part> parts() {
    return done.stream().map(PartExport.Done::part).toList();
  }

  /** The parts of the earlier export, if that has the table. */
  List<Part> earlierParts() {
    return table.earlier().map(Manifest.Table::parts).orElse(List.of());
  }

  Outcome.Table outcome(long rowsLeft) {
    boolean same = files(parts()).equals(files(earlierParts()));
    return new Outcome.Table(
            table.name(),
            same ? "UNCHANGED" : "WRITTEN",
            table.planned().strategy(),
            Outcome.Amount.of(parts()),
            Outcome.Amount.of(
                done.stream().filter(PartExport.Done::written).map(PartExport.Done::part).toList()),
            rowsLeft,
            "")
        .saying(table.remarks());
  }

  static List<String> files(List<Part> parts) {
    return parts.stream().map(Part::file).filter(file -> !file.isEmpty()).toList();
  }
}
