package dev.eachbatch.internal.spark.compat;

import java.io.IOException;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.executor.CommitDeniedException;

/** Asks Spark's commit coordinator for the sole right to write a partition. */
public final class CommitRight {
  private CommitRight() {}

  /** Fails if another attempt has the right. Spark does not count that failure against the task. */
  public static void claim(TaskContext task) throws IOException {
    int stage = task.stageId();
    int attempt = task.attemptNumber();
    var coordinator = SparkEnv.get().outputCommitCoordinator();
    if (!coordinator.canCommit(stage, task.stageAttemptNumber(), task.partitionId(), attempt)) {
      String reason = "Another attempt is writing these rows.";
      throw new IOException(new CommitDeniedException(reason, stage, task.partitionId(), attempt));
    }
  }
}
