package dev.eachbatch.internal.copy.parquet;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.selection.DatabaseSql;
import dev.eachbatch.internal.postgres.catalog.DatabaseState;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Timer;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FileStatus;

/**
 * Keeps a second run out of a folder, or away from some tables of a namespace. Each run makes a
 * file of its own and then looks for others, which needs no atomic step of the file system. The
 * file names the run's snapshot, so the server can tell at once that a run was killed. Where it
 * cannot, a file that is no longer renewed tells.
 */
public final class RunLock implements AutoCloseable {
  private static final Duration RENEWAL = Duration.ofSeconds(10);
  private static final Duration STALE = Duration.ofMinutes(1);
  private static final Pattern NAME =
      Pattern.compile("run_(?<started>\\d+)_(?<snapshot>[\\p{XDigit}-]*)_[\\p{XDigit}-]+\\.lock");

  /** Two that start together see each other, and both step back. */
  private static final int TRIES = 3;

  private final Folder folder;
  private final String name;
  private final String content;
  private boolean closed;

  private RunLock(Folder folder, String name, String content) {
    this.folder = folder;
    this.name = name;
    this.content = content;
  }

  /**
   * Takes the lock, unless another run has it. The session sees the present.
   *
   * @param held the run's snapshot, unless that is the user's
   * @param tables those that the run changes; or none, if it takes the whole folder
   */
  public static Optional<RunLock> take(
      Folder folder,
      Session session,
      DatabaseState origin,
      Optional<String> held,
      Set<String> tables) {
    String name =
        "run_%d_%s_%s.lock".formatted(origin.started(), held.orElse(""), UUID.randomUUID());
    String content = tables.isEmpty() ? "" : Json.write(tables);
    for (int tries = 1; tries <= TRIES; tries++) {
      folder.write(ExportFolder.staged(name), content);
      if (alone(folder, session, origin, name, tables)) {
        RunLock lock = new RunLock(folder, name, content);
        lock.renewLater();
        return Optional.of(lock);
      }
      folder.delete(ExportFolder.staged(name));
      session.link().pause(Duration.ofMillis(ThreadLocalRandom.current().nextLong(50, 400)));
    }
    return Optional.empty();
  }

  /** Its file, by which a task can tell that it sees the driver's folder. */
  public String file() {
    return ExportFolder.staged(name);
  }

  /** Fails if another run has taken this one for dead. */
  void require() {
    if (!folder.exists(file())) {
      throw Errors.changed(
          "Another export has taken over %s, since this one had lost its snapshot or had stood still. Run it again.",
          folder);
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    // On another thread, since a file system may refuse one that is interrupted.
    Folder.forEach(
        List.of(file()),
        file -> {
          folder.delete(file);
          folder.deleteIfEmpty(ExportFolder.WORK);
        });
  }

  private static boolean alone(
      Folder folder, Session session, DatabaseState origin, String own, Set<String> tables) {
    List<FileStatus> files = folder.list(ExportFolder.WORK);
    // By the file system's own clock.
    long now = files.stream().mapToLong(FileStatus::getModificationTime).max().orElse(0);
    for (FileStatus file : files) {
      Matcher run = NAME.matcher(file.getPath().getName());
      if (run.matches() && !run.group().equals(own)) {
        boolean askable =
            run.group("started").equals("" + origin.started()) && !run.group("snapshot").isEmpty();
        if (askable
            ? !session.rows(DatabaseSql.holder(run.group("snapshot"))).isEmpty()
            : now - file.getModificationTime() < STALE.toMillis()) {
          // A file that is being written, or has just gone, counts for all tables.
          if (tables.isEmpty()
              || folder
                  .read(ExportFolder.staged(run.group()))
                  .flatMap(text -> Json.read(text, String[].class))
                  .map(theirs -> Stream.of(theirs).anyMatch(tables::contains))
                  .orElse(true)) {
            return false;
          }
        } else {
          folder.delete(ExportFolder.staged(run.group()));
        }
      }
    }
    return true;
  }

  private void renewLater() {
    Future<?> unused = Timer.after(RENEWAL, this::renew);
  }

  private synchronized void renew() {
    if (!closed) {
      renewLater();
      if (folder.exists(file())) {
        folder.write(file(), content);
      }
    }
  }
}
