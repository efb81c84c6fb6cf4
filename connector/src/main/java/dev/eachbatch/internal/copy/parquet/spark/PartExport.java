package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.EarlierParts.Earlier;
import dev.eachbatch.internal.copy.parquet.ExportFolder;
import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import java.io.IOException;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a part if it can prove that unchanged, and writes it otherwise.
 *
 * @param number its place in its table. The first has a file even if it has no rows, for the
 *     schema.
 * @param tentative whether a value that its type cannot hold is an answer, and no failure
 */
record PartExport(
    SharedFolder dir,
    String compression,
    PlannedPart planned,
    int number,
    @Nullable Earlier earlier,
    boolean tentative)
    implements SliceTask<PartExport.Done> {
  record Done(Part part, boolean written, boolean misfit) {}

  @Override
  public long rows() {
    return planned.share().rows();
  }

  @Override
  public long bytes() {
    return planned.share().bytes();
  }

  @Override
  public Done run(Worker worker) {
    try {
      if (earlier != null && stillRight(worker, earlier)) {
        Part kept = earlier.part();
        return new Done(planned.part().in(kept.file(), kept.rows(), kept.checksum()), false, false);
      }
      return new Done(dir.get().io(() -> write(worker)), true, false);
    } catch (EachBatchException e) {
      if (tentative && ValueSurvey.isMisfit(e)) {
        return new Done(planned.part(), false, true);
      }
      throw Errors.about(planned.share().table().spec().table(), e);
    }
  }

  private boolean stillRight(Worker worker, Earlier found) {
    return found.horizon() == null
        ? planned.covers(found.part()) && intact(dir.get(), found) && sameRows(worker, found)
        : planned.unchanged(worker, found.part(), found.horizon()) && intact(dir.get(), found);
  }

  private boolean sameRows(Worker worker, Earlier found) {
    AtomicLong balance = new AtomicLong();
    if (!found.part().file().isEmpty()) {
      dir.hash(found.path(), List.of(), column -> true, (hash, key) -> balance.addAndGet(-hash));
    }
    worker.read(
        planned.share(),
        RowHashes.ofVectors(
            planned.share().table().schema(),
            List.of(),
            column -> true,
            (hash, key) -> balance.addAndGet(hash)));
    return balance.get() == 0;
  }

  private boolean intact(Folder folder, Earlier found) {
    return found.part().file().isEmpty()
        ? number > 0
        : folder.checksum(found.path()).equals(Optional.of(found.part().checksum()));
  }

  private Part write(Worker worker) throws IOException {
    Folder folder = dir.get();
    String name = Part.newFile(number);
    try (PartWriter writer =
        new PartWriter(
            () -> folder.files().create(folder.path(ExportFolder.staged(name))),
            planned.share().table().schema(),
            folder.configuration(),
            compression)) {
      worker.read(planned.share(), batch -> folder.io(() -> writer.write(batch)));
      return writer.rows() == 0 && number > 0
          ? planned.part()
          : planned.part().in(name, writer.rows(), writer.finish());
    }
  }
}
