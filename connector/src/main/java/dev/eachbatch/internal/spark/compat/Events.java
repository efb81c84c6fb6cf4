package dev.eachbatch.internal.spark.compat;

import java.util.Objects;
import java.util.Optional;
import java.util.regex.Pattern;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.sql.execution.SQLExecution;

/** Listens to Spark's events, and asks the scheduler directly in case one was dropped. */
public final class Events {
  private static final Pattern CONNECT_TAG =
      Pattern.compile("SparkConnect_OperationTag_.*?_Session_([^_,]+)_Operation_");

  private Events() {}

  /** Adds a listener on our own queue, since Spark drops events when a slow listener fills one. */
  public static void listen(SparkContext context, SparkListener listener) {
    context.listenerBus().addToQueue(listener, "eachbatch");
  }

  /** Reads the scheduler's state without its lock, so ask twice before trusting a false. */
  public static boolean jobRuns(SparkContext context, int job) {
    return context.dagScheduler().jobIdToActiveJob().contains(job);
  }

  public static boolean executionRuns(long execution) {
    return SQLExecution.getQueryExecution(execution) != null;
  }

  /** Returns the id of the Spark Connect session that this thread works for, if any. */
  public static Optional<String> connectSession(SparkContext context) {
    return CONNECT_TAG
        .matcher(Objects.toString(context.getLocalProperty("spark.job.tags"), ""))
        .results()
        .map(tag -> tag.group(1))
        .findFirst();
  }

  /**
   * Returns the id of the Spark Connect session whose end the event reports, if it does. The event
   * is matched by name, because its class is present only with Spark Connect.
   */
  public static Optional<String> connectSessionClosed(SparkListenerEvent event) {
    return event.getClass().getSimpleName().equals("SparkListenerConnectSessionClosed")
            && event instanceof scala.Product fields
        ? Optional.of(fields.productElement(0).toString())
        : Optional.empty();
  }
}
