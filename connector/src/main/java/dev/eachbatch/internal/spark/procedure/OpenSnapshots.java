package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.spark.compat.Events;
import java.lang.ref.Cleaner;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.sql.SparkSession;

/** The snapshots that SQL and Python have opened. Each is closed when its Spark session ends. */
public final class OpenSnapshots extends SparkListener {
  /** The session is the id of the Spark Connect session that opened the snapshot, if any. */
  record OpenSnapshot(
      HeldSnapshot snapshot,
      String catalog,
      Instant opened,
      Instant expires,
      Optional<String> session) {}

  private static final Map<SparkContext, OpenSnapshots> ALL = new WeakHashMap<>();

  /** A classic session reports no end, so its snapshots close when it is garbage collected. */
  private static final Cleaner SESSIONS = Cleaner.create();

  private final Map<String, OpenSnapshot> byId = new ConcurrentHashMap<>();

  private OpenSnapshots(SparkContext context) {
    Events.listen(context, this);
  }

  public static synchronized OpenSnapshots of(SparkSession spark) {
    return ALL.computeIfAbsent(spark.sparkContext(), OpenSnapshots::new);
  }

  public String open(SparkSession spark, String catalog, Options options) {
    HeldSnapshot snapshot = HeldSnapshot.require(options, spark.sparkContext().applicationId());
    Instant now = Instant.now();
    Instant expires = now.plus(options.get(Option.SNAPSHOT_MAX_AGE));
    Optional<String> session = Events.connectSession(spark.sparkContext());
    byId.put(snapshot.id(), new OpenSnapshot(snapshot, catalog, now, expires, session));
    SESSIONS.register(spark, () -> Timer.now(snapshot::close));
    return snapshot.id();
  }

  /** Closes a snapshot of any session, and returns whether the id was known. */
  public boolean close(String id) {
    Optional<OpenSnapshot> open = Optional.ofNullable(byId.remove(id));
    open.ifPresent(found -> found.snapshot().close());
    return open.isPresent();
  }

  /** Returns a catalog's open snapshots, oldest first. */
  List<OpenSnapshot> list(String catalog) {
    return byId.values().stream()
        .filter(open -> open.catalog().equals(catalog) && !open.snapshot().closed())
        .sorted(Comparator.comparing(OpenSnapshot::opened))
        .toList();
  }

  @Override
  public void onOtherEvent(SparkListenerEvent event) {
    Optional<String> ended = Events.connectSessionClosed(event);
    byId.values().stream()
        .filter(open -> ended.isPresent() && open.session().equals(ended))
        .forEach(open -> Timer.now(() -> close(open.snapshot().id())));
  }

  @Override
  public void onApplicationEnd(SparkListenerApplicationEnd end) {
    byId.keySet().forEach(this::close);
  }
}
