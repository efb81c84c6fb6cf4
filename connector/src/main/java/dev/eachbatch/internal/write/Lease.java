package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Retries;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.Timer;
import dev.eachbatch.internal.postgres.connection.Transaction;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A staging table, and the connection that shows that its driver lives. That connection's
 * transaction is renewed each second, so it is never old, and a lost one is soon replaced.
 */
final class Lease implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Lease.class);
  private static final Duration RENEWAL = Duration.ofSeconds(1);

  /** A live driver would have connected again within so many renewals. */
  private static final int GRACE = 3;

  private final StagingSql table;
  private final Sessions sessions;
  private final Session holder;
  private Future<?> next;
  private boolean closed;

  /** Creates the table by these statements, which may be run again. */
  Lease(Sessions sessions, StagingSql table, List<String> create) {
    this.table = table;
    this.sessions = sessions;
    holder = sessions.open("staging", () -> false);
    holder.link().expect(holder.basic());
    Retries.run(() -> holder.link().run(table.hold()));
    next = Timer.after(RENEWAL, this::renew);
    try (Session session = sessions.open("staging")) {
      Transaction.run(session, session.basic(), transaction -> transaction.change(create));
    } catch (RuntimeException e) {
      release();
      throw e;
    }
  }

  /** Drops the staging tables of drivers that have died. It is no failure if one is locked. */
  static void clearDead(Session session) {
    List<StagingSql> dead = new ArrayList<>(orphans(session));
    for (int looks = 0; looks < GRACE && !dead.isEmpty(); looks++) {
      session.link().pause(RENEWAL);
      dead.retainAll(orphans(session));
    }
    for (StagingSql orphan : dead) {
      try (Transaction transaction = new Transaction(session, session.basic())) {
        transaction.commit(List.of(orphan.drop()));
        LOG.warn("Dropped {}, which an earlier write had left behind.", orphan.sql());
      } catch (PostgresException failure) {
        LOG.warn(
            "Cannot drop {}, which an earlier write has left behind: {}",
            orphan.sql(),
            failure.getMessage());
      }
    }
  }

  /** For a table that has been published. */
  synchronized void release() {
    closed = true;
    next.cancel(false);
    holder.disconnect();
  }

  /** Drops the table, unless it was released. If that fails, a later write does. */
  @Override
  public void close() {
    synchronized (this) {
      if (closed) {
        return;
      }
      release();
    }
    boolean interrupted = Thread.interrupted();
    try (Session session = sessions.open("staging")) {
      Transaction.run(
          session, session.basic(), transaction -> transaction.change(List.of(table.drop())));
    } catch (PostgresException failure) {
      LOG.warn("Cannot drop {}; a later write will: {}", table.sql(), failure.getMessage());
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static List<StagingSql> orphans(Session session) {
    try {
      return session.rows(StagingSql.ORPHANS).stream()
          .map(row -> new StagingSql(row.text("nspname"), row.text("relname")))
          .toList();
    } catch (PostgresException failure) {
      if (!failure.state().equals("42501")) {
        throw failure;
      }
      LOG.debug("Without pg_stat_activity, no staging table is known to be left behind.", failure);
      return List.of();
    }
  }

  private synchronized void renew() {
    for (int tries = 0; tries < 2 && !closed; tries++) {
      try {
        // In one round trip, so that a pooler keeps the connection for it.
        holder.link().run(ListUtils.union(List.of("ROLLBACK"), table.hold()));
        break;
      } catch (PostgresException lost) {
        LOG.debug("The lease of {} has lost its connection.", table.sql(), lost);
      }
    }
    if (!closed) {
      next = Timer.after(RENEWAL, this::renew);
    }
  }
}
