package dev.eachbatch.internal.backfill.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.backfill.BackfillSpec;
import java.io.Serializable;
import java.util.UUID;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.VoidFunction;

/** Runs a {@link BackfillSpec} as a named Spark job. */
public record BackfillJob(BackfillSpec spec, String applicationId, Task task)
    implements VoidFunction<Integer> {
  private static final String DESCRIPTION = "spark.job.description";
  private static final String CALL_SITE = "callSite.short";

  /** Runs one of a job's quotas. */
  public interface Task extends Serializable {
    void run(BackfillSpec spec, int index, String applicationId, BooleanSupplier cancelled);
  }

  public static void run(SparkContext context, BackfillSpec spec, Task task) {
    String tag = "eachbatch-" + UUID.randomUUID();
    context.addJobTag(tag);
    String description = context.getLocalProperty(DESCRIPTION);
    String callSite = context.getLocalProperty(CALL_SITE);
    String title =
        "eachbatch backfill \"%s\" of %s".formatted(spec.ledger().name(), spec.table().name());
    context.setLocalProperty(DESCRIPTION, title);
    context.setLocalProperty(CALL_SITE, title);
    try {

      JavaSparkContext.fromSparkContext(context)
          .parallelize(IntStream.range(0, spec.size()).boxed().toList(), (int) spec.rate().tasks())
          .foreach(new BackfillJob(spec, context.applicationId(), task));
    } catch (Exception wrapped) {
      // Spark goes on with the job of a thread that is interrupted.
      context.cancelJobsWithTag(tag);
      EachBatchException ours = ExceptionUtils.throwableOfType(wrapped, EachBatchException.class);
      if (ours != null) {
        throw ours;
      }
      throw wrapped;
    } finally {
      context.removeJobTag(tag);
      context.setLocalProperty(DESCRIPTION, description);
      context.setLocalProperty(CALL_SITE, callSite);
    }
  }

  @Override
  public void call(Integer index) {
    task.run(spec, index, applicationId, TaskContext.get()::isInterrupted);
  }
}
