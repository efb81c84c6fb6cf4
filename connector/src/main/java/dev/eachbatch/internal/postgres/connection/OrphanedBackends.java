package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.options.Endpoint;
import dev.eachbatch.internal.postgres.sql.BackendSql;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Terminates the backends of connections that we have lost. If the network has stalled, a backend
 * never learns that its client is gone. Neither a cancel nor a timeout ends a half-received
 * message, so the backend would keep its locks and hold back vacuum.
 */
final class OrphanedBackends {
  /** A lost backend usually ends by itself within this time. */
  private static final Duration DELAY = Duration.ofMillis(500);

  private static final Duration PATIENCE = Duration.ofSeconds(10);
  private static final Logger LOG = LoggerFactory.getLogger(OrphanedBackends.class);

  private final Endpoint endpoint;
  private final Set<BackendSql> lost = ConcurrentHashMap.newKeySet();

  OrphanedBackends(Endpoint endpoint) {
    this.endpoint = endpoint;
  }

  void add(BackendSql backend) {
    lost.add(backend);
    Future<?> unused = Timer.after(DELAY, this::end);
  }

  /** Terminates the lost backends now, if the server can be reached. */
  void end() {
    for (BackendSql backend : lost) {
      ask(backend.terminate()).ifPresent(rows -> lost.remove(backend));
    }
  }

  /** Whether the server says that this backend is not going to answer. */
  boolean stalled(BackendSql backend) {
    return ask(backend.stalled()).filter(rows -> !rows.isEmpty()).isPresent();
  }

  private Optional<List<TextRow>> ask(String query) {
    try {
      PooledConnection pooled = PooledConnection.borrow(endpoint, List.of(), "eachbatch cleanup");
      try {
        pooled.limit(PATIENCE);
        pooled.greet();
        return Optional.of(pooled.execute(BackendSql.asLogin(query)).get(0).rows());
      } finally {
        pooled.close(true);
      }
    } catch (SQLException e) {
      LOG.debug("Cannot ask about a lost connection.", e);
      return Optional.empty();
    }
  }
}
