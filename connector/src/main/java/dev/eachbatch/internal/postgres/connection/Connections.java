package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Endpoint;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.io.IOException;
import java.net.Socket;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import java.util.function.Supplier;
import jdk.net.ExtendedSocketOptions;
import org.apache.commons.lang3.function.Failable;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.postgresql.Driver;
import org.postgresql.PGConnection;
import org.postgresql.PGProperty;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.PGStream;
import org.slf4j.LoggerFactory;

/** Opens connections, and knows the driver's properties. */
public final class Connections {
  private static final List<String> PROPERTIES =
      Arrays.stream(PGProperty.values()).map(PGProperty::getName).toList();

  /** The oldest supported pgjdbc is 42.3. */
  private static final int OLDEST_MINOR = 3;

  private static final int OLDEST_SERVER = 14;

  private Connections() {}

  /** Checks options that may not have a passwordCommand. */
  public static Options options(Map<String, ?> given) {
    return options(given, Set::of);
  }

  /**
   * Checks options.
   *
   * @param commands gives the values that passwordCommand may have, so that no query can run a
   *     program of its choice
   */
  public static Options options(Map<String, ?> given, Supplier<Set<String>> commands) {
    checkDriver();
    Options options = new Options(given, PROPERTIES);
    Errors.refuse(
        options
            .find(Option.PASSWORD_COMMAND)
            .filter(command -> !commands.get().contains(command))
            .isPresent(),
        "Option passwordCommand runs a program, so it is taken only from the settings that Spark was started with. Start Spark with spark.datasource.eachbatch.passwordCommand, or with spark.sql.catalog.<name>.passwordCommand.");
    return options;
  }

  /**
   * Opens a connection without DriverManager, which does not see a driver that {@code --jars}
   * brought.
   */
  static Connection open(Endpoint endpoint, String applicationName) throws SQLException {
    checkDriver();
    Properties properties = new Properties();
    PGProperty.APPLICATION_NAME.set(properties, applicationName);
    PGProperty.TCP_KEEP_ALIVE.set(properties, true);
    PGProperty.LOGIN_TIMEOUT.set(properties, 30);
    // Without a socket timeout, the driver's thread and socket would outlast a login that has timed
    // out.
    PGProperty.SOCKET_TIMEOUT.set(properties, 30);
    // Sends the application name at start-up, rather than in a SET that a pooler would leak.
    PGProperty.ASSUME_MIN_SERVER_VERSION.set(properties, "14");
    properties.putAll(endpoint.properties());
    // PgBouncer loses named prepared statements. Without them, all results also come as text.
    PGProperty.PREPARE_THRESHOLD.set(properties, 0);
    PGProperty.AUTOSAVE.set(properties, "never");
    // The simple protocol has no binary parameters, which writes need.
    properties.replace(PGProperty.PREFER_QUERY_MODE.getName(), "simple", "extendedForPrepared");
    properties.remove(PGProperty.CURRENT_SCHEMA.getName());
    Optional<String> command = endpoint.passwordCommand();
    Connection connection =
        command.isEmpty()
            ? connect(endpoint, properties)
            : PasswordCommand.of(command.get())
                .logIn(
                    password -> {
                      PGProperty.PASSWORD.set(properties, password);
                      return connect(endpoint, properties);
                    });
    int version = connection.getMetaData().getDatabaseMajorVersion();
    if (version < OLDEST_SERVER) {
      close(connection);
      throw Errors.configuration(
          "%s runs PostgreSQL %d, and eachbatch needs %d or later.",
          endpoint, version, OLDEST_SERVER);
    }
    quietly(() -> keepAlive(socket(connection)));
    return connection;
  }

  private static Connection connect(Endpoint endpoint, Properties properties) throws SQLException {
    Connection connection = new Driver().connect(endpoint.url(), properties);
    if (connection == null) {
      throw new SQLException("the driver does not accept the URL");
    }
    return connection;
  }

  /** Stops what the connection is doing on the server, and closes it. Any thread may call this. */
  static void abandon(Connection connection) {
    // A cancel frees a backend that is computing; only a closed socket frees one that is sending.
    quietly(() -> connection.unwrap(PGConnection.class).cancelQuery());
    // Without this, closing a TLS socket would wait for a thread that is stuck writing to it.
    quietly(() -> socket(connection).setSoLinger(true, 0));
    quietly(() -> connection.abort(Runnable::run));
  }

  /**
   * Shortens the keepalive timers. By default, the system takes two hours to notice that a server
   * has vanished.
   */
  private static void keepAlive(Socket socket) throws IOException {
    socket.setOption(ExtendedSocketOptions.TCP_KEEPIDLE, 30);
    socket.setOption(ExtendedSocketOptions.TCP_KEEPINTERVAL, 10);
    socket.setOption(ExtendedSocketOptions.TCP_KEEPCOUNT, 6);
  }

  private static Socket socket(Connection connection) throws SQLException {
    return stream(connection).getSocket();
  }

  static PGStream stream(Connection connection) throws SQLException {
    Object executor = connection.unwrap(BaseConnection.class).getQueryExecutor();
    return (PGStream) Failable.get(() -> FieldUtils.readField(executor, "pgStream", true));
  }

  static void close(Connection connection) {
    quietly(connection::close);
  }

  /**
   * Refuses a pgjdbc that is too old. One among a cluster's own jars is loaded before the one in
   * our bundle.
   */
  private static void checkDriver() {
    Driver driver = new Driver();
    if (driver.getMajorVersion() * 1000 + driver.getMinorVersion() < 42_000 + OLDEST_MINOR) {
      throw Errors.configuration(
          "Spark's class path has pgjdbc %d.%d, and eachbatch needs 42.%d or later. Replace that jar: %s",
          driver.getMajorVersion(),
          driver.getMinorVersion(),
          OLDEST_MINOR,
          Driver.class.getResource("Driver.class"));
    }
  }

  private interface Step {
    void run() throws Exception;
  }

  private static void quietly(Step step) {
    try {
      step.run();
    } catch (Exception e) {
      LoggerFactory.getLogger(Connections.class)
          .debug("The connection is gone, or its socket lacks an option.", e);
    }
  }
}
