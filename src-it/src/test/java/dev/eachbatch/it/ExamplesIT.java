package dev.eachbatch.it;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;

import dev.eachbatch.examples.Demo;
import dev.eachbatch.examples.Export;
import dev.eachbatch.examples.Recipes;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Manual;
import dev.eachbatch.it.fixture.Manual.Example;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Shop;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.io.FileUtils;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.commons.lang3.StringUtils;
import org.apache.commons.text.StringTokenizer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import scala.Console;

class ExamplesIT extends InSchema {
  @TempDir Path directory;

  /** A snapshot's id differs from run to run, so the real id replaces the one in an example. */
  private static final Pattern SNAPSHOT_ID = Pattern.compile("[0-9A-F]{8}-[0-9A-F]{8}-\\d+");

  private static final String BIGINT = "docs/bigint.md";

  @BeforeEach
  void fill() {
    db.run(Manual.read(Manual.SAMPLE));
  }

  @Test
  void theExportCommandTakesAUsersTable() throws Exception {
    Map<String, String> environment = Map.of("EXPORT_URL", db.url(), "EXPORT_TABLE", "users");
    assertThat(Forked.finish(Forked.start(directory, Export.class, "1g", environment), directory))
        .contains("id (the primary key)", "Exported 100 rows", "rows a second");
    assertEachOnce(
        spark().read().parquet(directory.resolve("target/export.parquet").toString()), 100);
  }

  @Test
  void theDemoPrintsWhatTheReadmeShows() throws IOException {
    SparkSession.setActiveSession(spark());
    String printed =
        Logs.printed(() -> assertThatNoException().isThrownBy(() -> Demo.main(new String[0])));
    FileUtils.deleteDirectory(
        new File(StringUtils.substringBetween(printed, "The files are in ", ". For")));
    assertThat(Manual.examples("text"))
        .filteredOn(example -> example.page().equals("README.md"))
        .singleElement()
        .satisfies(shown -> assertThat(withoutSizes(printed)).contains(withoutSizes(shown.code())));
  }

  /** The size of a Parquet file, and so the width of its column, depends on Spark's version. */
  private static String withoutSizes(String report) {
    return report.replaceAll("[\\d.]+ [KM]iB", "").replaceAll(" +", " ");
  }

  @Test
  void theRecipesRun() throws Exception {
    assertEachOnce(Recipes.read(spark(), db.url()), 100);
    assertThat(Recipes.filter(spark(), db.url()).count()).isEqualTo(3);
    assertThat(Recipes.count(spark(), db.url())).isEqualTo(100);
    assertThat(lines(Recipes.join(spark(), db.url())))
        .hasSize(6)
        .contains("User10@example.com | 95", "User30@example.com | 300");
    Recipes.snapshot(spark(), db.url(), directory + "/a");
    Recipes.resumable(spark(), db.url(), directory + "/b");
    assertEachOnce(spark().read().parquet(directory + "/a/users"), 100);
    assertEachOnce(spark().read().parquet(directory + "/b/orders"), 60);
  }

  @Test
  void theWalkingRecipesPrintAPlanAndConditionsThatHoldEachRowOnce() {
    SparkSession session = spark().newSession();
    session.conf().set("spark.datasource.eachbatch.batchRows", 30);
    assertThat(Logs.printed(() -> Recipes.plan(session, db.url())))
        .contains("id (the primary key)", "4 of 30 rows");
    String printed = Logs.printed(() -> Recipes.walk(session, db.url()));
    List<String> conditions = printed.lines().filter(line -> line.matches("\\(*\"id\".*")).toList();
    assertThat(conditions).as(printed).hasSize(4);
    assertEachOnce(
        conditions.stream()
            .flatMap(condition -> db.column("SELECT id FROM users WHERE " + condition).stream())
            .map(Long::valueOf)
            .toList(),
        100);
  }

  @Test
  void theDatabaseRecipePrintsItsReport() throws SQLException {
    try (Shop shop = new Shop()) {
      assertThat(Logs.printed(() -> Recipes.database(spark(), shop.url(), directory.toString())))
          .containsPattern("public.users +written +100 ");
    }
  }

  @Test
  void theWritingRecipesRun() {
    Recipes.fill(spark(), db.url());
    assertThat(db.column("SELECT DISTINCT score FROM users")).containsExactly("0");
    Recipes.score(db.read("dbtable=orders"), db.url());
    assertThat(db.number("SELECT sum(score) FROM users")).isEqualTo(9150);
    Recipes.forEach(db.table("dbtable=users"));
    assertThat(db.column("SELECT DISTINCT score FROM users")).containsExactly("1");
    Recipes.compute(db.table("dbtable=users"));
    assertThat(db.number("SELECT sum(score) FROM users")).isEqualTo(1792);
    Recipes.archive(db.table("dbtable=orders"));
    assertThat(db.column("SELECT (SELECT count(*) FROM orders) || ' ' || count(*) FROM old_orders"))
        .containsExactly("11 49");
  }

  @Test
  void theLoadingRecipesRun() {
    Dataset<Row> orders = db.read("dbtable=orders");
    assertThat(lines(Recipes.lookup(db.table("dbtable=users"), orders.select("user_id"))))
        .hasSize(60)
        .contains("2 | User2@example.com");
    assertThat(Recipes.class.desiredAssertionStatus()).as("budget() asserts for itself").isTrue();
    Recipes.budget(db.url());
    assertThat(Recipes.emails(orders, db.url()).collectAsList())
        .hasSize(60)
        .startsWith("User1@example.com");
  }

  @ParameterizedTest
  @MethodSource("sqlPages")
  void theSparkSqlPrintsWhatItsPageShows(String page) throws SQLException {
    assertOutputs(
        Manual.examples("sql").stream().filter(example -> example.page().equals(page)).toList());
  }

  @Test
  void theProcedureCallsPrintWhatTheirCommentsShow() throws SQLException {
    String file = "examples/src/main/sql/procedures.sql";
    List<Example> calls =
        Pattern.compile("(?s)\n\n(.*?;)\n(-- .*?)(?=\n\n|\n$)")
            .matcher(Manual.read(file))
            .results()
            .map(
                call ->
                    new Example(
                        file, "sql", call.group(1), call.group(2).replaceAll("(?m)^-- ", "")))
            .toList();
    assertThat(calls).hasSize(StringUtils.countMatches(Manual.read(file), ";\n"));
    assertOutputs(calls);
  }

  /**
   * Runs the examples in order on fresh tables, and compares each one's last result with its
   * output.
   */
  private void assertOutputs(List<Example> examples) throws SQLException {
    SparkSession session = spark().newSession();
    SparkSession.setActiveSession(session);
    try (Shop shop = new Shop()) {
      session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
      session.conf().set("spark.sql.catalog.pg.url", shop.url());
      session.conf().set("spark.datasource.eachbatch.url", shop.url());
      String snapshot = "";
      for (Example example : examples) {
        String printed = "";
        for (String statement : example.code().split(";\n", -1)) {
          String sql =
              SNAPSHOT_ID
                  .matcher(statement)
                  .replaceAll(snapshot)
                  .replace("/data/shop", directory.toString());
          printed = shown(session.sql(sql));
        }
        snapshot =
            SNAPSHOT_ID
                .matcher(printed)
                .results()
                .map(MatchResult::group)
                .findAny()
                .orElse(snapshot);
        assertThat(printed)
            .as(example.code())
            .isEqualTo(SNAPSHOT_ID.matcher(example.output()).replaceAll(snapshot));
      }
    } finally {
      SparkSession.setActiveSession(spark());
    }
  }

  /** Captures show() through Scala's console, which does not follow System.setOut. */
  private static String shown(Dataset<Row> rows) {
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    return Console.withOut(
        text,
        () -> {
          rows.show();
          return text.toString(UTF_8).strip();
        });
  }

  static Stream<String> sqlPages() {
    return Manual.examples("sql").stream().map(Example::page).distinct();
  }

  @Test
  void theSqlForPostgresRuns() throws SQLException {
    try (Shop shop = new Shop();
        Connection connection = DriverManager.getConnection(shop.url())) {
      Recipes.fill(spark(), shop.url());
      // The transaction is never committed, because a new role would outlive the test's database.
      connection.setAutoCommit(false);
      for (Example example : Manual.examples("pgsql")) {
        if (!example.page().equals(BIGINT)) {
          Schema.column(connection, example.code().replace("shop", shop.name()));
        }
      }
      assertThat(Schema.column(connection, "SELECT paused FROM eachbatch_backfills"))
          .containsExactly("t");
    }
  }

  @Test
  void aKeyIsWidenedWhileRowsAreInserted() throws Exception {
    db.run(
        "CREATE TABLE events (id serial PRIMARY KEY, note int DEFAULT currval('events_id_seq')); INSERT INTO events SELECT FROM generate_series(1, 3000)");
    SparkSession.setActiveSession(spark());
    try (Background unused =
        new Background(
            db,
            (connection, random) -> {
              Schema.column(connection, "INSERT INTO events (note) VALUES (NULL)");
              LockSupport.parkNanos(Duration.ofMillis(2).toNanos());
            })) {
      for (Example step :
          Manual.examples().stream().filter(each -> each.page().equals(BIGINT)).toList()) {
        if (step.language().equals("pgsql")) {
          db.run(step.code().split(";\n", -1));
        } else {
          String[] words =
              new StringTokenizer(step.code().replace("$url", db.url()), ' ', '\'').getTokenArray();
          assertThat(
                  dev.eachbatch.cli.Main.run(System.out, System.err, ArrayUtils.remove(words, 0)))
              .isZero();
        }
      }
    }
    db.run("SELECT setval('events_id_seq', 3e9::int8)", "INSERT INTO events (note) VALUES (NULL)");
    assertThat(
            db.column(
                "SELECT concat_ws(' ', max(id), count(*) FILTER (WHERE id = note), count(*) > 3001) FROM events"))
        .containsExactly("3000000001 3000 t");
    assertThat(db.table("dbtable=events").plan().toString()).contains("id (the primary key)");
  }
}
