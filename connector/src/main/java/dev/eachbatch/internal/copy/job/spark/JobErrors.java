package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.copy.job.FileSystemPackages;
import java.io.IOException;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.AnalysisException;

/** Turns the failure of a Spark job or a Spark SQL command into an error of the right kind. */
public final class JobErrors {
  private JobErrors() {}

  /** Returns our own error if it is among the causes, or else one that begins with these words. */
  public static EachBatchException of(Throwable failure, String beginning) {
    EachBatchException ours = ExceptionUtils.throwableOfType(failure, EachBatchException.class);
    String reason = ExceptionUtils.getRootCauseMessage(failure).lines().findFirst().orElse("");
    if (ours != null) {
      return ours;
    }
    return FileSystemPackages.remedy(failure)
        .map(remedy -> new EachBatchException(beginning + ": " + remedy + ".", failure))
        .orElseGet(
            () -> new EachBatchException(kind(failure), beginning + ": " + reason, null, failure));
  }

  private static Kind kind(Throwable failure) {
    String root = ExceptionUtils.getRootCause(failure).getClass().getSimpleName();
    if (root.matches("Concurrent.*|MetadataChanged.*|CommitFailed.*|.*AlreadyExists.*")) {
      // Iceberg and Delta throw these when another writer has committed first.
      return Kind.CHANGED;
    } else if (failure instanceof AnalysisException) {
      return Kind.CONFIGURATION;
    }
    // A SparkException with no cause is a cancelled job, or lost executors.
    boolean passing =
        root.matches("SparkException|InterruptedException")
            || ExceptionUtils.indexOfType(failure, IOException.class) >= 0;
    return passing ? Kind.UNAVAILABLE : Kind.INTERNAL;
  }
}
