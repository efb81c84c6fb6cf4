package dev.eachbatch.internal.snapshot.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.spark.compat.Events;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import org.apache.spark.SparkContext;

/**
 * How a scan gets one snapshot for each action. Spark tells a source nothing of actions, and reuses
 * its partitions from one to the next. So each task asks the driver, where a listener knows which
 * action the task's stage belongs to. The tables' names show it which RDDs are our scans.
 */
public final class ActionSnapshots {
  private static final Map<SparkContext, SnapshotListener> LISTENERS = new WeakHashMap<>();

  private ActionSnapshots() {}

  /** The tag for reads with these options. Reads of one database share it, and so their moment. */
  public static String tag(SparkContext context, Options options) {
    synchronized (LISTENERS) {
      if (LISTENERS.putIfAbsent(context, new SnapshotListener()) == null) {
        SnapshotListener listener = requireNonNull(LISTENERS.get(context));
        Events.listen(context, listener);
        listener.sweep(context, Set.of());
      }
      return requireNonNull(LISTENERS.get(context)).tag(options);
    }
  }

  public static String mark(String table, String tag) {
    return tag.isEmpty() ? table : table + " (snapshot " + tag + ")";
  }
}
