package dev.eachbatch.it;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.examples.Export;
import dev.eachbatch.examples.Recipes;
import dev.eachbatch.it.fixture.Forked;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ExamplesIT extends InSchema {
  @TempDir Path directory;

  static final String TABLES =
      """
      CREATE TABLE users (id int PRIMARY KEY, email text, admin boolean, score float8);
      CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, total int);
      CREATE TABLE old_orders (LIKE orders);
      INSERT INTO users SELECT g, 'User' || g || '@example.com', g % 10 = 0 FROM generate_series(1, 100) g;
      INSERT INTO orders SELECT g, (g + 1) / 2, 5 FROM generate_series(1, 60) g""";

  @BeforeEach
  void fill() {
    db.run(TABLES);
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
  void theRecipesRun() throws Exception {
    assertEachOnce(Recipes.read(spark(), db.url()), 100);
    assertThat(Recipes.count(db.table("dbtable=users"))).isEqualTo(100);
    assertThat(lines(Recipes.join(spark(), db.url())))
        .hasSize(6)
        .containsOnly("User10@example.com | 5", "User20@example.com | 5", "User30@example.com | 5");
    Recipes.snapshot(spark(), db.url(), directory + "/a");
    Recipes.resumable(spark(), db.url(), directory + "/b");
    assertEachOnce(spark().read().parquet(directory + "/a/users"), 100);
    assertEachOnce(spark().read().parquet(directory + "/b/orders"), 60);
  }

  @Test
  void theWalkingRecipePrintsAPlanAndConditionsThatHoldEachRowOnce() {
    SparkSession session = spark().newSession();
    session.conf().set("spark.datasource.eachbatch.batchRows", 30);
    String printed = Logs.printed(() -> Recipes.walk(session, db.url()));
    assertThat(printed).contains("id (the primary key)", "4 of 30 rows");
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
  void theWritingRecipesRun() {
    Recipes.fill(spark(), db.url());
    assertThat(db.column("SELECT DISTINCT score FROM users")).containsExactly("0");
    Recipes.score(db.read("dbtable=orders"), db.url());
    assertThat(db.number("SELECT sum(score) FROM users")).isEqualTo(300);
    Recipes.archive(db.table("dbtable=orders"));
    assertThat(db.column("SELECT (SELECT count(*) FROM orders) || ' ' || count(*) FROM old_orders"))
        .containsExactly("11 49");
  }

  @Test
  void theLoadingRecipesRun() {
    Dataset<Row> orders = db.read("dbtable=orders");
    assertThat(lines(Recipes.lookup(db.table("dbtable=users"), orders)))
        .hasSize(60)
        .contains("3 | 2 | 5 | User2@example.com");
    assertThat(Recipes.class.desiredAssertionStatus()).as("budget() asserts for itself").isTrue();
    Recipes.budget(db.url());
    assertThat(Recipes.emails(orders, db.url()).collectAsList())
        .hasSize(60)
        .startsWith("User1@example.com");
  }

  @Test
  void theSqlPageRuns() throws IOException {
    SparkSession session = spark().newSession();
    SparkSession.setActiveSession(session);
    try {
      session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
      session.conf().set("spark.sql.catalog.pg.url", db.url());
      session.conf().set("spark.datasource.eachbatch.url", db.url());
      for (String block : blocks("sql", Path.of("../docs/sql-and-python.md"))) {
        for (String statement : Pattern.compile(";\n").splitAsStream(block).toList()) {
          session.sql(statement.replace("public", db.name())).collect();
        }
      }
    } finally {
      SparkSession.setActiveSession(spark());
    }
    assertThat(db.column("SELECT count(*) FROM users WHERE email = lower(email)"))
        .containsExactly("101");
  }

  @ParameterizedTest
  @CsvSource({"java, java/dev/eachbatch/examples/Recipes.java", "python, python/recipes.py"})
  void theDocsQuoteTheRecipes(String language, String file) throws IOException {
    String recipes = Files.readString(Path.of("../examples/src/main", file)).replaceAll("\\s", "");
    List<String> quoted = blocks(language, Path.of("../README.md"));
    try (Stream<Path> docs = Files.list(Path.of("../docs"))) {
      for (Path page : docs.toList()) {
        quoted.addAll(blocks(language, page));
      }
    }
    assertThat(quoted)
        .hasSizeGreaterThan(2)
        .allMatch(block -> recipes.contains(block.replaceAll("\\s", "")));
  }

  private static List<String> blocks(String language, Path page) throws IOException {
    return Pattern.compile("```" + language + "\n(.*?)```", Pattern.DOTALL)
        .matcher(Files.readString(page))
        .results()
        .map(block -> block.group(1))
        .collect(Collectors.toCollection(ArrayList::new));
  }
}
