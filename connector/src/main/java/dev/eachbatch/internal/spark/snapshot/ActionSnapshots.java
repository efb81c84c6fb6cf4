package dev.eachbatch.internal.spark.snapshot;

import dev.eachbatch.internal.options.Options;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;

/**
 * How a scan gets one snapshot for each action. Spark tells a source nothing of actions, and reuses
 * its partitions from one to the next. So each task asks the driver, where a listener knows which
 * action the task's stage belongs to. A tag in the table's name shows it which RDDs are our scans.
 */
public final class ActionSnapshots {
  private static final Pattern MARKED =
      Pattern.compile("BatchScan .* \\(snapshot (\\p{XDigit}{8})\\)", Pattern.DOTALL);
  private static final Map<SparkContext, SnapshotListener> LISTENERS = new WeakHashMap<>();

  private ActionSnapshots() {}

  /** The tag for reads with these options. Reads of one database share it, and so their moment. */
  public static String tag(SparkContext context, Options options) {
    synchronized (LISTENERS) {
      return LISTENERS
          .computeIfAbsent(
              context,
              unused -> {
                SnapshotListener listener = new SnapshotListener();
                context.addSparkListener(listener);
                return listener;
              })
          .tag(options);
    }
  }

  public static String mark(String table, String tag) {
    return tag.isEmpty() ? table : table + " (snapshot " + tag + ")";
  }

  /**
   * On an executor: the id of the snapshot of the task's action. Empty if a standby has no safe
   * one, and one statement must do.
   *
   * @param shared whether the user asked for all the action's tables to have one moment
   * @param statements how many the scan would need in that case
   */
  public static Optional<String> ask(String tag, TaskContext task, boolean shared, int statements) {
    return new Question(task.stageId(), task.partitionId(), shared, statements).ask(tag);
  }

  static Optional<String> tagIn(String scope) {
    Matcher marked = MARKED.matcher(scope);
    return marked.matches() ? Optional.of(marked.group(1)) : Optional.empty();
  }
}
