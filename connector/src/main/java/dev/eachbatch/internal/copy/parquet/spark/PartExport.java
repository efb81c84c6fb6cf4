package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.spark.ChangeScan;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.EarlierParts.EarlierPart;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.PartExport.StagedPart;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Keeps an earlier part if it can prove that unchanged, and else writes the part anew.
 *
 * @param number its place in its table. The first has a file even with no rows, for the schema.
 * @param tentative whether a value that cannot be read is a result, so that other types can be
 *     tried
 */
record PartExport(
    SharedFolder dir,
    String compression,
    PlannedPart planned,
    int number,
    @Nullable Reuse earlier,
    boolean tentative)
    implements SliceTask<StagedPart> {
  /** An earlier part of the same pages. If it has no scan, its rows must be compared. */
  record Reuse(Part part, String path, @Nullable ChangeScan scan) implements Serializable {
    static @Nullable Reuse of(PlannedPart planned, @Nullable EarlierPart found) {
      if (found == null || !found.part().covers(planned.part())) {
        return null;
      }
      return new Reuse(
          found.part(), found.path(), planned.scanFor(found.part(), found.trust()).orElse(null));
    }
  }

  enum Action {
    KEPT,
    WRITTEN,
    FAILED_ON_VALUE
  }

  record StagedPart(Part part, Action action) {}

  @Override
  public Amount size() {
    return planned.slice().size();
  }

  @Override
  public StagedPart run(Worker worker) {
    try {
      if (earlier != null && unchanged(worker, earlier)) {
        Part kept = earlier.part;
        return new StagedPart(
            planned.part().in(kept.file(), kept.rows(), kept.checksum()), Action.KEPT);
      }
      return new StagedPart(dir.get().io(() -> write(worker)), Action.WRITTEN);
    } catch (EachBatchException e) {
      if (tentative && ValueSurvey.mayHelp(e)) {
        return new StagedPart(planned.part(), Action.FAILED_ON_VALUE);
      }
      throw e;
    }
  }

  private boolean unchanged(Worker worker, Reuse found) {
    return found.scan == null
        ? intact(found) && sameRows(worker, found)
        : found.scan.findsOnly(found.part.rows(), worker) && intact(found);
  }

  private boolean sameRows(Worker worker, Reuse found) {
    AtomicLong balance = new AtomicLong();
    if (found.part.hasFile()) {
      dir.hash(found.path, List.of(), column -> true, (hash, key) -> balance.addAndGet(-hash));
    }
    StructType schema = planned.slice().table().schema();
    worker.read(
        planned.slice(),
        RowHashes.ofVectors(
            schema, List.of(), column -> true, (hash, key) -> balance.addAndGet(hash)));
    return balance.get() == 0;
  }

  private boolean intact(Reuse found) {
    return found.part.hasFile()
        ? dir.get().checksum(found.path).equals(Optional.of(found.part.checksum()))
        : number > 0;
  }

  private Part write(Worker worker) throws IOException {
    Folder folder = dir.get();
    String name = Part.newFile(number);
    Folder.Io<OutputStream> file =
        () -> folder.files().create(folder.path(ExportFolder.staged(name)));
    StructType schema = planned.slice().table().schema();
    try (PartWriter writer =
        new PartWriter(file, schema, List.of(), folder.configuration(), compression)) {
      worker.read(planned.slice(), batch -> folder.io(() -> writer.write(batch)));
      return writer.rows() == 0 && number > 0
          ? planned.part()
          : planned.part().in(name, writer.rows(), writer.finish());
    }
  }
}
