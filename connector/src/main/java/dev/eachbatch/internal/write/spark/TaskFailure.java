package dev.eachbatch.internal.write.spark;

import dev.eachbatch.EachBatchException;
import org.apache.spark.SparkThrowable;

/**
 * A task's error. Spark 4 throws it to the caller as it is, and not wrapped, because it has an
 * error condition.
 */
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
  @SuppressWarnings("deprecation") // Spark 3.5 requires this method.
  public String getErrorClass() {
    return getCondition();
  }
}
