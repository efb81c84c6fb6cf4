package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.options.Options;
import java.util.Map;
import java.util.WeakHashMap;
import org.apache.spark.SparkContext;

/**
 * Registers the tables that need a snapshot for each action. Spark's events show a scan only by its
 * table's name, so such a name carries the tag of its database.
 */
public final class ActionSnapshots {
  private static final Map<SparkContext, SnapshotListener> LISTENERS = new WeakHashMap<>();

  private ActionSnapshots() {}

  /** Returns the tag of a database. Within an action, scans with one tag share a snapshot. */
  public static synchronized String tag(SparkContext context, Options options) {
    return LISTENERS.computeIfAbsent(context, SnapshotListener::start).tag(options);
  }

  /** Returns the name under which Spark shows a table with this tag. */
  public static String mark(String table, String tag) {
    return tag.isEmpty() ? table : table + " (snapshot " + tag + ")";
  }
}
