package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.lang3.function.Failable;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Who logs in, with which password, and what a query can make that login do. */
class LoginsIT extends InSchema {
  private SparkSession session;

  @BeforeEach
  void configure() {
    db.numbers(3);
    session = spark().newSession();
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", db.url());
  }

  @AfterEach
  void restore() {
    SparkSession.setActiveSession(spark());
  }

  private List<String> sql(String sql) {
    SparkSession.setActiveSession(session);
    return lines(session.sql(sql.replace("@", db.name())));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT * FROM pg.@.t WITH ('sessionInitStatement' = 'DROP TABLE t')",
        "SELECT * FROM pg.@.t WITH (' SESSIONINITSTATEMENT' = 'DROP TABLE t')",
        "INSERT INTO pg.@.t WITH ('sessionInitStatement' = 'DROP TABLE t') VALUES (9, 9)",
        "SELECT * FROM pg.@.t WITH ('sslmode' = 'require')",
        "SELECT * FROM pg.@.t WITH ('user' = 'another')",
        "CALL pg.system.plan('t', map('sessionInitStatement', 'DROP TABLE t'))",
        "CALL pg.system.backfill_status('b', options => map('sessionInitStatement', 'DROP TABLE t'))",
        "CALL pg.system.open_snapshot(map('socketFactory', 'java.lang.String'))",
        "CALL pg.system.count('t', map('sslmode', 'disable'))",
        "CALL pg.system.count('t', map('anythingElse', 'x'))"
      })
  void aQuerySetsOnlyTheOptionsThatAreOpenToIt(String statement) {
    assertThat(failure(() -> sql(statement))).contains("cannot have", "Set it on a catalog");
    assertThat(db.number("SELECT count(*) FROM t")).isEqualTo(3);
  }

  @Test
  void aQueryCannotPassSqlThatASettingWouldSplitElsewhere() {
    String text = "r\"'a\\'' = ''; DROP TABLE t; --'\"";
    assertThat(failure(() -> sql("SELECT * FROM pg.@.t WITH ('where' = " + text + ")")))
        .contains("both a semicolon and a backslash");
    assertThat(failure(() -> sql("CALL pg.system.count('t', where_sql => " + text + ")")))
        .contains("both a semicolon and a backslash");
  }

  @Test
  void aQueryCannotReplaceTheCatalogsOwnStatement() {
    session.conf().set("spark.sql.catalog.pg.sessionInitStatement", "SET work_mem = '8MB'");
    assertThat(sql("SELECT n FROM pg.@.t WITH ('where' = 'n = 2')")).containsExactly("2");
    assertThat(
            failure(
                () -> sql("SELECT n FROM pg.@.t WITH ('sessionInitStatement' = 'DROP TABLE t')")))
        .contains("cannot have");
  }

  /** Each case has what looks like the start of a string, but is not one to PostgreSQL. */
  @ParameterizedTest
  @ValueSource(
      strings = {
        "true /* /* */ ' */ %s -- '",
        "E'a'\n'\\'' = '' %s -- '",
        "(SELECT true AS \uD83D\uDE00$a$) %s -- $a$",
        "$\u00e9\u00e9$'$\u00e9\u00e9$ = '' %s -- '"
      })
  void aConditionCannotHideASecondStatement(String disguise) {
    String where =
        disguise.formatted(")) x; COMMIT; DROP TABLE t; SELECT FROM (SELECT WHERE (true");
    assertThat(failure(() -> db.read("where=" + where))).startsWith("Option where is");
    assertEachOnce(db.read("where=" + disguise.formatted("OR true") + "\n AND true"), 3);
  }

  @Test
  void aSessionsLoginNeverBeatsTheUrlsNorLendsItItsPassword(@TempDir Path directory)
      throws Exception {
    try (Cluster server = Cluster.withPasswords(directory.resolve("data"))) {
      try (Connection admin = DriverManager.getConnection(server.url())) {
        Schema.column(
            admin,
            "CREATE USER alice PASSWORD 'same'; CREATE USER bob PASSWORD 'same'; CREATE USER carol PASSWORD 'c4rol'; CREATE VIEW me AS SELECT current_user::text; GRANT SELECT ON me TO PUBLIC");
      }
      String url = "postgresql://%slocalhost:" + server.port() + "/postgres%s";
      session.conf().set("spark.datasource.eachbatch.user", "bob");
      session.conf().set("spark.datasource.eachbatch.password", "same");
      assertThat(logins(url.formatted("", ""))).containsOnly("bob");
      assertThat(logins(url.formatted("bob@", ""))).containsOnly("bob");
      assertThat(logins(url.formatted("", "?user=carol&password=c4rol"))).containsOnly("carol");
      assertThat(logins(url.formatted("alice@", ""))).containsOnly("PERMISSION");
      assertThat(logins(url.formatted("", "?user=alice"))).containsOnly("PERMISSION");
      assertThat(
              Logs.during(
                  () ->
                      assertThat(logins(url.formatted("carol:c4rol@", ""))).containsOnly("carol")))
          .contains("The URL in spark.sql.catalog.pg6.url has a password")
          .doesNotContain("c4rol");
    }
  }

  private int catalogs;

  /** Returns the role that logs in through format(), through the Java API and through a catalog. */
  private List<String> logins(String url) {
    SparkSession.setActiveSession(session);
    String catalog = "pg" + ++catalogs;
    session.conf().set("spark.sql.catalog." + catalog, "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog." + catalog + ".url", url);
    return Stream.<Supplier<String>>of(
            () ->
                session
                    .read()
                    .format("eachbatch")
                    .option("url", url)
                    .option("dbtable", "me")
                    .load()
                    .first()
                    .getString(0),
            () -> session.table(catalog + ".public.me").first().getString(0),
            () -> holder(url))
        .map(LoginsIT::orKind)
        .toList();
  }

  private String holder(String url) {
    String admin =
        url.replaceAll("postgresql://(.*@)?([^?]*).*", "jdbc:postgresql://$2?user=postgres");
    try (Snapshot snapshot = EachBatch.snapshot(session, Map.of("url", url));
        Connection connection = DriverManager.getConnection(admin)) {
      return Schema.column(
              connection,
              "SELECT usename FROM pg_stat_activity WHERE application_name LIKE '%"
                  + snapshot.id()
                  + "'")
          .get(0);
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  private static String orKind(Supplier<String> login) {
    try {
      return login.get();
    } catch (EachBatchException refused) {
      return refused.kind() == EachBatchException.Kind.PERMISSION
          ? "PERMISSION"
          : refused.getMessage();
    }
  }

  @Test
  void noQueryCanRunAProgram(@TempDir Path directory) {
    String command = "touch " + directory.resolve("ran");
    session.conf().set("spark.sql.catalog.pg.passwordCommand", command);
    for (String statement :
        List.of(
            "SELECT * FROM pg.@.t",
            "CREATE TEMPORARY VIEW v USING eachbatch OPTIONS (url '%s', dbtable 't', PASSWORDCOMMAND '%s')"
                .formatted(db.url(), command))) {
      assertThat(failure(() -> sql(statement)))
          .contains("taken only from the settings that Spark was started with");
    }
    session.conf().set("spark.datasource.eachbatch.passwordCommand", command);
    assertThat(failure(() -> EachBatch.table(session, db.options()))).contains("taken only from");
    assertThat(failure(() -> db.read("url=" + Database.with(db.url(), "passwordCommand=true"))))
        .contains("url cannot have passwordCommand");
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void aPasswordCommandRunsOnceAndAgainWhenItsPasswordIsRefused(@TempDir Path directory)
      throws Exception {
    Path file = Files.writeString(directory.resolve("password"), "first-marker\n");
    String command =
        "echo ran >> %s; cat %s; cat %2$s >&2".formatted(directory.resolve("runs"), file);
    try (Cluster server = Cluster.withPasswords(directory.resolve("data"));
        Schema own = new Schema(server.url())) {
      String url = own.role("first-marker").replace("&password=first-marker", "");
      own.run("CREATE VIEW t AS SELECT 1 AS n; GRANT SELECT ON t TO PUBLIC");
      session.conf().set("spark.datasource.eachbatch.password", "another");
      // A session's initial statement keeps the pool from using a connection again.
      Supplier<Long> count =
          () ->
              EachBatch.table(
                      session,
                      own.options(
                          url, "passwordCommand=" + command, "sessionInitStatement=SELECT 1"))
                  .plan()
                  .batchRows();
      String log =
          startedWith(
              command,
              () -> {
                Stream.generate(count).limit(3).forEach(rows -> assertThat(rows).isPositive());
                own.run("ALTER ROLE %s_reader PASSWORD 'second-marker'".formatted(own.name()));
                assertThat(failure(count::get))
                    .contains("password authentication failed")
                    .doesNotContain("marker");
                Failable.run(() -> Files.writeString(file, "second-marker"));
                assertThat(count.get()).isPositive();
              });
      assertThat(log).doesNotContain("marker");
      assertThat(Files.readAllLines(directory.resolve("runs"))).hasSize(3);
      assertEachOnce(
          own.read(
              url,
              "authenticationPluginClassName=" + Plugin.class.getName(),
              "socketFactory=" + Sockets.class.getName()),
          1);
      assertThat(Sockets.MADE.get()).isPositive();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "echo marker; exit 3 | exit code 3",
        "no-such-marker | cannot be found",
        "echo marker; echo marker | on one line",
        "true | on one line",
        "yes marker | on one line"
      })
  void aPasswordCommandThatFailsShowsNothingOfItself(String command, String expected) {
    String url = "url=" + db.url().replaceAll("&password=[^&]*", "");
    assertThat(
            startedWith(
                command,
                () ->
                    assertThat(failure(() -> db.read(url, "passwordCommand=" + command)))
                        .contains(expected)
                        .doesNotContain("marker")))
        .doesNotContain("marker");
  }

  /** Runs work as if Spark had been started with this passwordCommand, and returns its log. */
  private static String startedWith(String command, Runnable work) {
    SparkEnv.get().conf().set("spark.sql.catalog.other.passwordCommand", command);
    try {
      return Logs.during(work);
    } finally {
      SparkEnv.get().conf().remove("spark.sql.catalog.other.passwordCommand");
    }
  }

  public static final class Plugin implements org.postgresql.plugin.AuthenticationPlugin {
    @Override
    public char[] getPassword(org.postgresql.plugin.AuthenticationRequestType type) {
      return "second-marker".toCharArray();
    }
  }

  /**
   * Makes sockets as Cloud SQL's connector does. pgjdbc asks only for one that is not connected.
   */
  public static final class Sockets extends javax.net.SocketFactory {
    static final AtomicInteger MADE = new AtomicInteger();

    @Override
    public Socket createSocket() {
      MADE.incrementAndGet();
      return new Socket();
    }

    @Override
    public Socket createSocket(String host, int port) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(String host, int port, InetAddress local, int localPort) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(InetAddress host, int port) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(InetAddress host, int port, InetAddress local, int localPort) {
      throw new UnsupportedOperationException();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"ECHECKOUTTIMEOUT", "EPOOLCHECKOUT", "EDBHANDLEREXITED"})
  void aFullPoolOfSupavisorIsWaitedOut(String code) {
    db.run(
        "CREATE SEQUENCE tries",
        "CREATE FUNCTION busy() RETURNS boolean LANGUAGE plpgsql AS $$BEGIN IF pg_sequence_last_value('tries') IS NULL THEN PERFORM pg_sleep(0.02); RAISE '("
            + code
            + ") no connection' USING ERRCODE = 'XX000'; END IF; RETURN true; END$$");
    CompletableFuture<Long> read = new CompletableFuture<>();
    Logs.await(
        () -> read.completeAsync(() -> db.read("where=busy()").count()),
        "Trying again after: (" + code);
    db.run("SELECT nextval('tries')");
    assertThat(read.join()).isEqualTo(3);
  }

  @Test
  void libpqsTimersAreSetAtTheServersEnd() {
    String url = "url=" + Database.with(db.url(), "keepalives_idle=41&TCP_USER_TIMEOUT=9000");
    assertEachOnce(
        db.read(
            url,
            "where=current_setting('tcp_keepalives_idle') || current_setting('tcp_user_timeout') = '419000'",
            "snapshot=true"),
        3);
  }
}
