package dev.eachbatch.internal.snapshot.spark;

import java.io.Serializable;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.TaskContext;

/**
 * A scan's claim to its action's snapshot.
 *
 * @param table its table's name, as Spark shows it
 * @param scan a number of its own
 * @param shared whether the user asked for all the action's tables to have one moment
 * @param statements how many it needs if it gets no snapshot
 */
public record SnapshotClaim(String tag, String table, int scan, boolean shared, int statements)
    implements Serializable {
  private static final AtomicInteger SCANS = new AtomicInteger();

  /** A scan that may have one. */
  public interface Bearer {
    Optional<SnapshotClaim> claim();
  }

  public SnapshotClaim(String tag, String table, boolean shared, int statements) {
    this(tag, table, SCANS.incrementAndGet(), shared, statements);
  }

  /**
   * On an executor: the id of the snapshot of the task's action. Empty if a standby has no safe
   * one, and one statement must do.
   */
  public Optional<String> snapshotId(TaskContext task) {
    return new SnapshotRequest(task.stageId(), task.partitionId(), table, scan, shared, statements)
        .ask(tag);
  }
}
