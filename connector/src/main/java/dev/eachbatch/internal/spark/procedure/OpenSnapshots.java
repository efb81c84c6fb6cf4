package dev.eachbatch.internal.spark.procedure;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.snapshot.HeldSnapshot;
import dev.eachbatch.internal.snapshot.SnapshotErrors;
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

/** The snapshots that open_snapshot has opened. Each ends with its Spark session at the latest. */
final class OpenSnapshots extends SparkListener {
  /**
   * One of them.
   *
   * @param session the id of its Spark Connect session
   */
  record Open(
      HeldSnapshot snapshot,
      String catalog,
      Instant opened,
      Instant expires,
      Optional<String> session) {}

  private static final Map<SparkContext, OpenSnapshots> ALL = new WeakHashMap<>();

  /** Any other session has no end but to be dropped. */
  private static final Cleaner SESSIONS = Cleaner.create();

  private final Map<String, Open> byId = new ConcurrentHashMap<>();

  private OpenSnapshots() {}

  static synchronized OpenSnapshots of(SparkSession spark) {
    return ALL.computeIfAbsent(
        spark.sparkContext(),
        context -> {
          OpenSnapshots snapshots = new OpenSnapshots();
          Events.listen(context, snapshots);
          return snapshots;
        });
  }

  String open(SparkSession spark, String catalog, Options options) {
    HeldSnapshot snapshot =
        HeldSnapshot.open(options, spark.sparkContext().applicationId(), true)
            .orElseThrow(() -> SnapshotErrors.noneSafe(options));
    Instant now = Instant.now();
    byId.put(
        snapshot.id(),
        new Open(
            snapshot,
            catalog,
            now,
            now.plus(options.get(Option.SNAPSHOT_MAX_AGE)),
            Events.connectSession(spark.sparkContext())));
    SESSIONS.register(spark, () -> Timer.now(snapshot::close));
    return snapshot.id();
  }

  /** Any session may close one. Returns whether it was known. */
  boolean close(String id) {
    Optional<Open> open = Optional.ofNullable(byId.remove(id));
    open.ifPresent(found -> found.snapshot().close());
    return open.isPresent();
  }

  /** Oldest first. */
  List<Open> list(String catalog) {
    return byId.values().stream()
        .filter(open -> open.catalog().equals(catalog) && !open.snapshot().closed())
        .sorted(Comparator.comparing(Open::opened))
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
