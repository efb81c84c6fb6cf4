package dev.eachbatch.internal.archive.spark;

import dev.eachbatch.internal.archive.ArchiveLayout;
import dev.eachbatch.internal.archive.FileDelete;
import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.backfill.spark.BackfillJob;
import dev.eachbatch.internal.copy.parquet.spark.SharedFolder;
import dev.eachbatch.internal.postgres.connection.Session;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.function.BooleanSupplier;

/**
 * Archives one partition. Each round stages one file, deletes its rows in the usual batches, and
 * settles it. After a failure, the driver settles it.
 *
 * @param job begins the name of each of the job's files
 */
record ArchiveTask(
    SharedFolder dir,
    String compression,
    ArchiveLayout first,
    List<ArchivedColumn> columns,
    String job)
    implements BackfillJob.Task {
  private static final long MOST_ROWS = 2_000_000;

  /** A file takes no more rows after this long, so that a slow archive also makes progress. */
  private static final Duration LONGEST_READ = Duration.ofMinutes(5);

  @Override
  public void run(BackfillSpec spec, int index, String applicationId, BooleanSupplier cancelled) {
    ArchiveFolder folder = new ArchiveFolder(dir.get(), compression);
    ArchiveLayout layout = first;
    try (Rounds rounds = new Rounds(spec, index, applicationId, cancelled)) {
      Claims claims = new Claims(rounds.session(), spec.ledger().moves(), folder, first.id());
      for (boolean more = true; more; ) {
        String name = job + "-" + UUID.randomUUID();
        StagedFile file = new StagedFile(claims, job, name, layout, columns);
        try (file) {

          more = rounds.read(file, MOST_ROWS, LONGEST_READ);
          file.store();
          more =
              more && rounds.write(new FileDelete(spec, name, file.versions, rounds.unchanged()));
        } catch (StagedFile.Misfit misfit) {
          layout = withRoom(rounds.session(), folder, misfit.column);
        } catch (FileDelete.ClaimClosed closed) {
          more = false;
        }
        if (file.claimed()) {
          claims.settle(name);
        }
      }
    }
  }

  private ArchiveLayout withRoom(Session session, ArchiveFolder folder, ArchivedColumn column) {
    ArchiveLayout.Form form = ArchiveLayout.Form.MISFITS;
    return folder.change(
        session, first, layout -> layout.with(column.name(), form, column.type(form)));
  }
}
