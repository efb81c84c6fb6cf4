package dev.eachbatch.internal.write.staging;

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
 * Owns a staging table, and keeps a connection open that shows other writes that its driver lives.
 * That connection's transaction is renewed each second, so it is never old, and a lost connection
 * is soon replaced.
 */
public final class StagingLease implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(StagingLease.class);
  private static final Duration RENEWAL = Duration.ofSeconds(1);

  /** A driver that lives would have connected again within this many renewals. */
  private static final int GRACE = 3;

  private final StagingTable table;
  private final Sessions sessions;
  private final Session holder;
  private Future<?> next;
  private boolean closed;

  /** Creates the table by these statements, which may be run again. */
  StagingLease(Sessions sessions, StagingTable table, List<String> create) {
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

  /**
   * Drops the staging tables of drivers that have died. A table that is locked is left for later.
   */
  public static void dropOrphans(Session session) {
    List<StagingTable> dead = new ArrayList<>(orphans(session));
    for (int looks = 0; looks < GRACE && !dead.isEmpty(); looks++) {
      session.link().pause(RENEWAL);
      dead.retainAll(orphans(session));
    }
    for (StagingTable orphan : dead) {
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

  /** Ends the lease without dropping the table, which has been published under another name. */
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

  private static List<StagingTable> orphans(Session session) {
    try {
      return session.rows(StagingTable.ORPHANS).stream()
          .map(row -> new StagingTable(row.text("nspname"), row.text("relname")))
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
        // The ROLLBACK and the BEGIN share a round trip, so that a pooler keeps the connection.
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
