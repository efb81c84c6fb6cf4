package dev.eachbatch.internal.backfill.spark;

import dev.eachbatch.internal.backfill.BackfillSpec;
import dev.eachbatch.internal.backfill.Definition;
import dev.eachbatch.internal.backfill.Work;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.spark.sql.SparkSession;

/**
 * What a user has asked a backfill to do, before that is checked against its table; and how Spark
 * then runs it.
 */
public interface WorkPlan {
  /** The name of the work in the API. */
  String kind();

  /**
   * Finishes what a crash has left undone. This comes before any check that might refuse the run.
   */
  default void recover(Session session, String table, String name) {}

  /** Returns the work for the table as it is now, or refuses it. This writes nothing. */
  Work work(Session session, ResolvedTable target);

  /** Runs the driver's part of a run, and gives it the means to run each of its jobs. */
  default <T> T run(Run run, Function<Consumer<BackfillSpec>, T> driver) {
    return driver.apply(
        spec -> BackfillJob.run(run.spark().sparkContext(), spec, BackfillSpec::run));
  }

  /** One run of a backfill, and the session of its driver. */
  record Run(SparkSession spark, Session session, Definition definition, String name) {}

  /** Work that needs nothing but its batches. */
  record Plain(Work given) implements WorkPlan {
    @Override
    public String kind() {
      return given.kind();
    }

    @Override
    public Work work(Session session, ResolvedTable target) {
      return given;
    }
  }
}
