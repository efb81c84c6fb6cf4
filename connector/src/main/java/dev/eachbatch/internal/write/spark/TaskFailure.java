package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import org.apache.spark.SparkThrowable;

/** Spark 4 throws a task's error to the caller as it is, and not wrapped, if it has a condition. */
final class TaskFailure extends EachBatchException implements SparkThrowable {
  private static final long serialVersionUID = 1L;

  TaskFailure(EachBatchException error) {
    super(error.kind(), "" + error.getMessage(), error.sqlState().orElse(null), error.getCause());
    setStackTrace(error.getStackTrace());
  }

  @Override
  public String getCondition() {
    return "EACHBATCH_WRITE_FAILED";
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 requires it.
  public String getErrorClass() {
    return getCondition();
  }
}
