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

  /** Under load, at least one try in forty finds no transaction open on a standby's primary. */
  private static final Duration PATIENCE = Duration.ofSeconds(3);

  /** Its statements take no time, but may wait their turn in a pooler. */
  private static final Duration TIMEOUT = Duration.ofSeconds(15);

  private static final Duration BRIEF = Duration.ofSeconds(3);

  /** How long a pool may be merely busy. A link waits twice this. */
  private static final Duration TURN = Duration.ofSeconds(8);

  private static final Duration PAUSE = Duration.ofMillis(5);

  private final Session session;
  private final String id;
  private final String shows;
  private final Future<?> expiry;
  private boolean closed;

  private HeldSnapshot(Session session, String id, String shows, Duration maxAge) {
    this.session = session;
    this.id = id;
    this.shows = shows;
    this.expiry = Timer.after(maxAge, this::expire);
  }

  /** Opens one, under that label in pg_stat_activity. Empty if a standby has no safe one. */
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

  /** The snapshot keeps one of a pooler's connections, and its readers would wait for another. */
  private void requireRoomInPool() {
    try (Session reader = Sessions.of(session.options()).open("catalog", () -> false)) {
      reader.link().expect(reader.basic().limitedTo(TURN));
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

  /** The transactions that it shows. Two snapshots with the same text show the same rows. */
  public String shows() {
    return shows;
  }

  public synchronized boolean closed() {
    return closed;
  }

  /** The server has let go of the snapshot when this returns, if it can be reached. */
  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      expiry.cancel(false);
      try (session) {
        session.link().expect(session.basic().limitedTo(BRIEF));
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
