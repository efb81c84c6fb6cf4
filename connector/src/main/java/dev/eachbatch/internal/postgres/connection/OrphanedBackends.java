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
 * The processes that a link has lost touch with. If the network has stalled, one never learns that
 * we have gone: neither a cancel nor its timeout ends a half-received message, and it keeps its
 * locks and its xmin. So another connection ends it.
 */
final class OrphanedBackends {
  /** As a rule it has ended by itself before this. */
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

  /** Ends them now, if the server can be reached. */
  void end() {
    for (BackendSql backend : lost) {
      ask(backend.terminate()).ifPresent(rows -> lost.remove(backend));
    }
  }

  /** Whether the server says that no answer is going to come from this process. */
  boolean stalled(BackendSql backend) {
    return ask(backend.stalled()).filter(rows -> !rows.isEmpty()).isPresent();
  }

  private Optional<List<TextRow>> ask(String query) {
    try {
      PooledConnection line = PooledConnection.borrow(endpoint, List.of(), "eachbatch cleanup");
      try {
        line.limit(PATIENCE);
        line.greet();
        return Optional.of(line.execute(BackendSql.asLogin(query)).get(0).rows());
      } finally {
        line.close(true);
      }
    } catch (SQLException e) {
      LOG.debug("Cannot ask about a lost connection.", e);
      return Optional.empty();
    }
  }
}
