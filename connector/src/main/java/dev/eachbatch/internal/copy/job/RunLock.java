package dev.eachbatch.internal.copy.job;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.postgres.connection.Timer;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.fs.FileStatus;

/**
 * Keeps a second run out of a folder, or away from some tables of a namespace. Each run makes a
 * file of its own and then looks for others, which needs no atomic step of the file system. The
 * file names the run's snapshot, so the server can tell at once that a run was killed. Where the
 * server cannot, a file counts until it has not been renewed for a minute.
 */
public final class RunLock implements AutoCloseable {
  /** The lock files are in this subfolder. Readers ignore a name that begins with an underscore. */
  public static final String WORK = "_eachbatch";

  private static final Duration RENEWAL = Duration.ofSeconds(10);
  private static final Duration STALE = Duration.ofMinutes(1);
  private static final Pattern NAME =
      Pattern.compile("run_(?<started>\\d+)_(?<snapshot>[\\p{XDigit}-]*)_[\\p{XDigit}-]+\\.lock");

  /** Two runs that start together see each other, and both step back. */
  private static final int TRIES = 3;

  private final Optional<Folder> folder;
  private final String file;
  private final String content;
  private boolean closed;

  /**
   * The run that asks for a lock.
   *
   * @param serverStart when its server started, which tells whether another run has the same one
   * @param snapshot its snapshot's id, unless that is the user's and so outlives the run
   * @param snapshotOpen asks its server whether a run still holds a snapshot
   */
  public record Runner(
      long serverStart, Optional<String> snapshot, Predicate<String> snapshotOpen) {}

  private RunLock(Optional<Folder> folder, String file, String content) {
    this.folder = folder;
    this.file = file;
    this.content = content;
  }

  /** Returns a lock that holds nothing, for a copy that can have no lock file. */
  public static RunLock none() {
    return new RunLock(Optional.empty(), "", "");
  }

  /**
   * Takes the lock, unless another run has it.
   *
   * @param tables the tables that the run changes, or none for the whole folder
   * @param pause waits between two tries
   */
  public static Optional<RunLock> take(
      Folder folder, Runner runner, Set<String> tables, Consumer<Duration> pause) {
    String name =
        "run_%d_%s_%s.lock"
            .formatted(runner.serverStart, runner.snapshot.orElse(""), UUID.randomUUID());
    RunLock lock =
        new RunLock(
            Optional.of(folder), WORK + "/" + name, tables.isEmpty() ? "" : Json.write(tables));
    for (int tries = 1; tries <= TRIES; tries++) {
      folder.write(lock.file, lock.content);
      if (alone(folder, runner, name, tables)) {
        lock.renewLater();
        return Optional.of(lock);
      }
      folder.delete(lock.file);
      pause.accept(Duration.ofMillis(ThreadLocalRandom.current().nextLong(50, 400)));
    }
    return Optional.empty();
  }

  /** Returns the lock's file, by which a task can tell that it sees the driver's folder. */
  public String file() {
    return file;
  }

  /** Fails if another run has taken this one for dead. Call it before each commit. */
  public void require() {
    if (folder.isPresent() && !folder.get().exists(file)) {
      throw Errors.changed(
          "Another run has taken over %s, since this one had lost its snapshot or had stood still. Run it again.",
          folder.get());
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    // This runs on another thread, since a file system may refuse one that is interrupted.
    Folder.forEach(
        folder.stream().toList(),
        own -> {
          own.delete(file);
          own.deleteIfEmpty(WORK);
        });
  }

  /** Deletes the files of dead runs, and returns whether no live one wants the same tables. */
  private static boolean alone(Folder folder, Runner runner, String own, Set<String> tables) {
    List<FileStatus> files = folder.list(WORK);
    // Our own file was just written, so the newest one gives the file system's clock.
    long now = files.stream().mapToLong(FileStatus::getModificationTime).max().orElse(0);
    for (FileStatus file : files) {
      Matcher run = NAME.matcher(file.getPath().getName());
      if (!run.matches() || run.group().equals(own)) {
        continue;
      }
      boolean askable =
          run.group("started").equals("" + runner.serverStart) && !run.group("snapshot").isEmpty();
      boolean alive =
          askable
              ? runner.snapshotOpen.test(run.group("snapshot"))
              : now - file.getModificationTime() < STALE.toMillis();
      if (!alive) {
        folder.delete(WORK + "/" + run.group());
      } else if (tables.isEmpty() || wantsAny(folder.read(WORK + "/" + run.group()), tables)) {
        return false;
      }
    }
    return true;
  }

  /** A lock file that is still being written, or has just gone, counts for all tables. */
  private static boolean wantsAny(Optional<String> content, Set<String> tables) {
    return content
        .flatMap(text -> Json.read(text, String[].class))
        .map(theirs -> Stream.of(theirs).anyMatch(tables::contains))
        .orElse(true);
  }

  private void renewLater() {
    Future<?> unused = Timer.after(RENEWAL, this::renew);
  }

  private synchronized void renew() {
    if (!closed) {
      renewLater();
      folder.filter(own -> own.exists(file)).ifPresent(own -> own.write(file, content));
    }
  }
}
