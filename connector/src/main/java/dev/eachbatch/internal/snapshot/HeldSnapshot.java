package dev.eachbatch.internal.snapshot;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.QueryResult;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.postgres.sql.SnapshotSql;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Future;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** An exported snapshot, and the idle transaction that keeps it alive. */
public final class HeldSnapshot implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(HeldSnapshot.class);

  /** How long to try for a safe snapshot on a standby. Under load, one try in forty gets one. */
  private static final Duration PATIENCE = Duration.ofSeconds(3);

  /** The holder's statements are instant, but may have to queue in a connection pooler. */
  private static final Duration TIMEOUT = Duration.ofSeconds(15);

  private static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(3);

  /** A connection waits twice this long for a pool before we take the pool to be full. */
  private static final Duration POOL_TIMEOUT = Duration.ofSeconds(8);

  private static final Duration PAUSE = Duration.ofMillis(5);

  private final Session session;
  private final String id;
  private final String visibility;
  private final Future<?> expiry;
  private boolean closed;

  private HeldSnapshot(Session session, String id, String visibility, Duration maxAge) {
    this.session = session;
    this.id = id;
    this.visibility = visibility;
    this.expiry = Timer.after(maxAge, this::expire);
  }

  /**
   * Exports a snapshot. The result is empty if the server is a standby that has no safe one.
   *
   * @param label names the snapshot in pg_stat_activity
   * @param firstContact whether to fail quickly if the server cannot be reached
   */
  public static Optional<HeldSnapshot> open(Options options, String label, boolean firstContact) {
    Session session = Sessions.of(options).open("snapshot " + label, () -> false);
    if (firstContact) {
      session.firstContact();
    }
    session.link().expect(session.basic().limitedTo(TIMEOUT));
    Optional<HeldSnapshot> held = Retries.run(() -> take(session, label));
    held.filter(unused -> session.link().pooled()).ifPresent(HeldSnapshot::requireRoomInPool);
    return held;
  }

  /** Exports a snapshot that the user has asked for, and fails if a standby has no safe one. */
  public static HeldSnapshot require(Options options, String label) {
    return open(options, label, true).orElseThrow(() -> SnapshotErrors.noneSafe(options));
  }

  /** Fails if the snapshot has taken a pooler's last connection, so that readers would hang. */
  private void requireRoomInPool() {
    try (Session reader = Sessions.of(session.options()).open("catalog", () -> false)) {
      reader.link().expect(reader.basic().limitedTo(POOL_TIMEOUT));
      reader.link().pooled();
    } catch (PostgresException failure) {
      close();
      throw SnapshotErrors.poolFull(session.options(), failure);
    }
  }

  private static Optional<HeldSnapshot> take(Session session, String label) {
    Duration maxAge = session.options().get(Option.SNAPSHOT_MAX_AGE);
    long start = System.nanoTime();
    while (System.nanoTime() - start < PATIENCE.toNanos()) {
      TextRow taken =
          QueryResult.last(session.link().run(SnapshotSql.take(maxAge, session.options())))
              .rows()
              .get(0);
      if (taken.number("connections") < 2) {
        session.close();
        throw SnapshotErrors.oneConnection(session.options());
      } else if (!taken.flag("unsafe")) {
        String id =
            QueryResult.last(session.link().run(List.of(SnapshotSql.EXPORT))).rows().get(0).text(0);
        session.link().run(List.of(SnapshotSql.publish(label, id)));
        return Optional.of(new HeldSnapshot(session, id, taken.text("shows"), maxAge));
      }
      session.end(List.of());
      session.link().pause(PAUSE);
    }
    session.close();
    return Optional.empty();
  }

  public String id() {
    return id;
  }

  /** Returns pg_current_snapshot() as text. Snapshots with equal text show the same rows. */
  public String visibility() {
    return visibility;
  }

  public synchronized boolean closed() {
    return closed;
  }

  /** Releases the snapshot, and waits until the server has done so, if it can be reached. */
  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      expiry.cancel(false);
      try (session) {
        session.link().expect(session.basic().limitedTo(CLOSE_TIMEOUT));
        session.end(List.of());
      } catch (PostgresException lost) {
        LOG.debug("Snapshot {} has lost its connection.", id, lost);
        session.link().endStrays();
      }
    }
  }

  private void expire() {
    LOG.warn("Releasing snapshot {}, which has reached snapshotMaxAge.", id);
    close();
  }
}
