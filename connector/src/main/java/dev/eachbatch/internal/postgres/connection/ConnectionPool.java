package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.options.Endpoint;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.commons.pool2.BaseKeyedPooledObjectFactory;
import org.apache.commons.pool2.PooledObject;
import org.apache.commons.pool2.impl.DefaultPooledObject;
import org.apache.commons.pool2.impl.GenericKeyedObjectPool;
import org.apache.commons.pool2.impl.GenericKeyedObjectPoolConfig;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a JVM's connections for a second after their use, so that a loop over tables logs in once.
 * HikariCP does not fit, as it keeps an idle connection for at least ten seconds.
 */
final class ConnectionPool {
  private static final Duration IDLE = Duration.ofSeconds(1);

  /**
   * An older connection is not reused, so that a loop notices when its role is altered or locked.
   */
  private static final Duration OLDEST = Duration.ofSeconds(10);

  private static final Set<Connection> USED = ConcurrentHashMap.newKeySet();
  private static final GenericKeyedObjectPool<Login, Connection> POOL =
      new GenericKeyedObjectPool<>(new Factory(), config());

  private ConnectionPool() {}

  /**
   * The state that a connection gets at its start. It is reused only where everything but the name
   * is the same.
   *
   * @param zone the JVM's time zone, which pgjdbc sends
   * @param init the sessionInitStatement. A custom setting that it made still exists after a
   *     rollback, as an empty string.
   * @param name the application_name
   */
  record Login(Endpoint endpoint, String zone, List<String> init, String name) {
    @Override
    public boolean equals(@Nullable Object other) {
      return other instanceof Login that
          && endpoint.equals(that.endpoint)
          && zone.equals(that.zone)
          && init.equals(that.init);
    }

    @Override
    public int hashCode() {
      return endpoint.hashCode();
    }
  }

  /** Returns an idle connection or a new one, and never waits for one that is in use. */
  static Connection borrow(Login login) throws SQLException {
    try {
      return POOL.borrowObject(login);
    } catch (Exception e) {
      return ExceptionUtils.rethrow(e);
    }
  }

  /**
   * Whether the connection was used before, so that it may have died since and has an old
   * application_name.
   */
  static boolean used(Connection connection) {
    return USED.contains(connection);
  }

  /** Takes a connection back. It is kept for reuse if {@code clean}, and else closed. */
  static void giveBack(Login login, Connection connection, boolean clean) {
    try {
      if (clean) {
        USED.add(connection);
        POOL.returnObject(login, connection);
      } else {
        POOL.invalidateObject(login, connection);
      }
    } catch (Exception e) {
      ExceptionUtils.rethrow(e);
    }
  }

  /** Closes the idle connections. */
  static void clear() {
    POOL.clear();
  }

  private static GenericKeyedObjectPoolConfig<Connection> config() {
    GenericKeyedObjectPoolConfig<Connection> config = new GenericKeyedObjectPoolConfig<>();
    config.setMaxTotalPerKey(-1);
    config.setMaxIdlePerKey(-1);
    config.setMinEvictableIdleDuration(IDLE);
    config.setTimeBetweenEvictionRuns(IDLE.dividedBy(5));
    config.setNumTestsPerEvictionRun(-1);
    config.setTestOnReturn(true);
    config.setJmxEnabled(false);
    return config;
  }

  private static final class Factory extends BaseKeyedPooledObjectFactory<Login, Connection> {
    @Override
    public Connection create(Login login) throws SQLException {
      return Connections.open(login.endpoint(), login.name());
    }

    @Override
    public PooledObject<Connection> wrap(Connection connection) {
      return new DefaultPooledObject<>(connection);
    }

    @Override
    public boolean validateObject(Login login, PooledObject<Connection> pooled) {
      return pooled.getCreateInstant().plus(OLDEST).isAfter(Instant.now());
    }

    @Override
    public void destroyObject(Login login, PooledObject<Connection> pooled) {
      USED.remove(pooled.getObject());
      Connections.close(pooled.getObject());
    }
  }
}
