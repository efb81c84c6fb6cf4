package dev.eachbatch.internal.archive.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.archive.FileDelete;
import dev.eachbatch.internal.backfill.ledger.MoveSql;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.Predicate;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.io.InputFile;
import org.slf4j.LoggerFactory;

/**
 * Settles an archive's files. A file is claimed in the ledger and then staged, where no reader sees
 * it. To settle it is to stop its deletes, and to publish exactly those of its rows that have been
 * deleted. Anyone may do that, at any time and more than once.
 *
 * @param id the folder's
 */
record Claims(Session session, MoveSql ledger, ArchiveFolder archive, String id) {
  private static final String STAGED = ".staged";

  static String staged(String file) {
    return ArchiveFolder.WORK + "/" + file + STAGED;
  }

  /** Lets a job's tasks claim files, until the job itself is settled. */
  void begin(String job) {
    write(transaction -> transaction.change(List.of(ledger.begin(job, id))));
  }

  void claim(String file, String job) {
    if (write(transaction -> transaction.change(List.of(ledger.claim(file, job)))) == 0) {
      throw new FileDelete.ClaimClosed();
    }
  }

  /**
   * Settles those of the folder's files whose name passes a test, but none of another archive that
   * is running.
   */
  void settleAll(Predicate<String> chosen) {
    for (TextRow claim : session.rows(ledger.claims(id))) {
      if (!claim.flag("busy")
          && claim.text("file").matches("[\\w-]+")
          && chosen.test(claim.text("file"))) {
        settle(claim.text("file"));
      }
    }
  }

  /**
   * Warns of staged files that have no claim. Only a claim shows that the table still has a file's
   * rows, so they are kept.
   */
  void warnOfStrays() {
    List<String> files = new ArrayList<>(archive.folder().names(ArchiveFolder.WORK));
    session.rows(ledger.claims(id)).forEach(claim -> files.remove(claim.text("file") + STAGED));
    files.removeIf(
        name ->
            !name.endsWith(STAGED) || !archive.folder().exists(ArchiveFolder.WORK + "/" + name));
    if (!files.isEmpty()) {
      LoggerFactory.getLogger(Claims.class)
          .warn(
              "{}/{} has Parquet files of which the ledger knows nothing: {}. They are another ledger's, or a killed task's. You may delete them, unless the ledger was dropped or restored.",
              archive.folder(),
              ArchiveFolder.WORK,
              files);
    }
  }

  void settle(String file) {
    Folder folder = archive.folder();
    List<TextRow> batches =
        write(
            transaction -> {
              transaction.first(List.of(ledger.close(file)));
              return transaction.rows(ledger.read(file));
            });
    BitSet moved = MoveSql.moved(batches);
    String part = "part-" + file + ".parquet";
    try {
      if (!moved.isEmpty()) {
        folder.publish(folder.exists(part) ? part : onlyMoved(file, moved), part);
      }
    } catch (EachBatchException failure) {
      if (!folder.exists(part)) {
        throw Errors.reworded(
            failure,
            "%s %d archived rows wait in %s/%s, where no reader sees them. The next run publishes them."
                .formatted(failure.getMessage(), moved.cardinality(), folder, staged(file)));
      }
    }
    if (!moved.isEmpty() && rows(part) != moved.cardinality()) {
      throw Errors.data(
          "%s/%s has %d rows, and this database has deleted %d of that file. Was the archive also run on a clone of the database? Restore the missing rows from a backup, and then run: %s;",
          folder, part, rows(part), moved.cardinality(), ledger.forget(file));
    }
    folder.names(ArchiveFolder.WORK).stream()
        .filter(name -> name.startsWith(file + "."))
        .forEach(name -> folder.delete(ArchiveFolder.WORK + "/" + name));
    write(transaction -> transaction.change(List.of(ledger.forget(file))));
  }

  /**
   * Commits durably, since a delete that a crash of the server could still undo must not be
   * published. It waits for a running batch.
   */
  private <T> T write(Function<Transaction, T> work) {
    try {
      return Transaction.run(
          session,
          session
              .basic()
              .with("lock_timeout", "0")
              .with("synchronous_commit", "on")
              .limitedTo(Duration.ofMinutes(10)),
          work);
    } catch (PostgresException failure) {
      throw Errors.reworded(
          failure,
          ""
              + failure
                  .during("Cannot note a file of " + archive.folder() + " in the ledger")
                  .getMessage());
    }
  }

  /** Fails unless a closed file is on its disk as it was written. */
  static void verify(Folder folder, String name, Folder.Checksum written) {
    folder.sync(name);
    if (!folder.checksum(name).equals(Optional.of(written))) {
      throw Errors.unavailable(
          "%s/%s does not read back as it was written. Check the storage.", folder, name);
    }
  }

  /** Returns a file with just the rows that were deleted: the staged one, or else a copy. */
  private String onlyMoved(String file, BitSet moved) {
    Folder folder = archive.folder();
    if (moved.length() == moved.cardinality() && rows(staged(file)) == moved.length()) {
      return staged(file);
    }
    String copy = ArchiveFolder.WORK + "/" + file + "." + UUID.randomUUID() + ".draft";
    try {
      verify(
          folder,
          copy,
          folder.io(
              () ->
                  PartWriter.copy(
                      input(staged(file)),
                      moved,
                      () -> folder.files().create(folder.path(copy)),
                      folder.configuration(),
                      archive.compression())));
      if (rows(copy) != moved.cardinality()) {
        throw Errors.data(
            "%s/%s is damaged: it lacks rows that the ledger knows of.", folder, staged(file));
      }
      return copy;
    } catch (EachBatchException failure) {
      // A full disk needs the room.
      folder.delete(copy);
      throw failure;
    }
  }

  private long rows(String name) {
    return archive
        .folder()
        .io(() -> PartWriter.rows(input(name), archive.folder().configuration()));
  }

  private InputFile input(String name) throws IOException {
    return HadoopInputFile.fromPath(archive.folder().path(name), archive.folder().configuration());
  }
}
