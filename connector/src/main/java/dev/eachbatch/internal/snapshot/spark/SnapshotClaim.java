package dev.eachbatch.internal.snapshot.spark;

import java.io.Serializable;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.TaskContext;

/**
 * What a scan's tasks present to the driver to get the snapshot of their action.
 *
 * @param tag the database's tag, from {@link ActionSnapshots}
 * @param table the table's name, as Spark shows it
 * @param scan a number that identifies the scan
 * @param shared whether the user asked that all tables of the action show one moment
 * @param statements how many statements the scan needs if it gets no snapshot
 */
public record SnapshotClaim(String tag, String table, int scan, boolean shared, int statements)
    implements Serializable {
  private static final AtomicInteger SCANS = new AtomicInteger();

  /** A scan that may have a claim. */
  public interface Bearer {
    Optional<SnapshotClaim> claim();
  }

  public SnapshotClaim(String tag, String table, boolean shared, int statements) {
    this(tag, table, SCANS.incrementAndGet(), shared, statements);
  }

  /**
   * Asks the driver for the id of the snapshot that this task's action reads. The result is empty
   * if a standby has no safe snapshot, so that the scan must be one statement.
   */
  public Optional<String> snapshotId(TaskContext task) {
    return new SnapshotRequest(task.stageId(), task.partitionId(), this).send();
  }
}
