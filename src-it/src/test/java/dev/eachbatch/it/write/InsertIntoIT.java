package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests which column each value of a statement goes to, and what DEFAULT stores. */
class InsertIntoIT extends InSchema {
  private SparkSession session;
  private String target = "v";

  @BeforeEach
  void configure() {
    db.run("CREATE TABLE t (n serial PRIMARY KEY, src int DEFAULT 7, dst int DEFAULT 8)");
    session = spark().newSession();
    SparkSession.setActiveSession(session);
    session.conf().set("spark.datasource.eachbatch.url", db.url());
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", db.url());
  }

  @AfterEach
  void restore() {
    SparkSession.setActiveSession(spark());
    spark().sql("DROP TABLE IF EXISTS kept");
  }

  private void view(String options) {
    sql("CREATE OR REPLACE TEMPORARY VIEW v USING eachbatch OPTIONS (" + options + ")");
  }

  private void through(String way) {
    if (way.equals("view")) {
      view("dbtable 't'");
      return;
    }
    assumeSparkFour();
    target = way.equals("catalog") ? "pg." + db.name() + ".t" : "kept";
    if (way.equals("table")) {
      sql("CREATE TABLE $ USING eachbatch OPTIONS (dbtable 't', url '" + db.url() + "')");
    }
  }

  private static void assumeSparkFour() {
    assumeFalse(spark().version().startsWith("3."), "it needs Spark 4");
  }

  /** Runs a statement, with the target's name for each $. */
  private List<String> sql(String sql) {
    return lines(session.sql(sql.replace("$", target)));
  }

  private List<String> rows() {
    return db.column("SELECT t::text FROM t ORDER BY n");
  }

  @ParameterizedTest
  @ValueSource(strings = {"view", "table", "catalog"})
  void theStatementSaysWhetherColumnsGoByNameOrByPosition(String way) throws Exception {
    through(way);
    sql("INSERT INTO $ SELECT 1 AS n, 1 AS dst, 2 AS src");
    sql("INSERT INTO $ BY NAME SELECT 2 AS n, 2 AS dst, 1 AS src");
    sql("INSERT INTO $ (dst, src, n) SELECT 2 AS n, 1 AS src, 3 AS dst");
    sql("WITH c AS (SELECT 4 AS n, 1 AS dst, 2 AS src) INSERT INTO $ SELECT * FROM c");
    sql(
        """
        FROM VALUES (5, 1, 2) AS x (n, a, b)
        INSERT INTO $ SELECT n, a AS dst, b AS src
        INSERT INTO $ BY NAME SELECT n + 1 AS n, b AS dst, a AS src""");
    session.sql("SELECT 7 AS n, 1 AS dst, 2 AS src").write().insertInto(target);
    if (!way.equals("view")) {
      session.sql("SELECT 8 AS n, 2 AS dst, 1 AS src").writeTo(target).append();
    }
    assertThat(sql("EXPLAIN INSERT INTO $ VALUES (9, 1, DEFAULT)").get(0)).contains("AppendData");
    assertThat(failure(() -> sql("INSERT INTO $ SELECT 9 AS n, 1 AS dst")))
        .contains("gives 2 columns", "List the columns");
    assertThat(rows()).hasSize(way.equals("view") ? 7 : 8).allMatch(row -> row.endsWith(",1,2)"));
  }

  @Test
  void threadsThatShareAViewKeepTheirOwnOrder() {
    view("dbtable 't', numPartitions 1");
    IntStream.range(0, 6)
        .parallel()
        .forEach(
            n ->
                sql(
                    n % 2 == 0
                        ? "INSERT INTO v SELECT %d AS n, 1 AS dst, 2 AS src".formatted(n)
                        : "INSERT INTO v BY NAME SELECT %d AS n, 2 AS dst, 1 AS src".formatted(n)));
    assertThat(rows()).hasSize(6).allMatch(row -> row.endsWith(",1,2)"));
  }

  @Test
  void aDataFrameGoesByNameWhateverItsNames() {
    assertThat(
            failure(
                () ->
                    session
                        .sql("VALUES (1, 2, 3)")
                        .write()
                        .format("eachbatch")
                        .options(db.options())
                        .mode("append")
                        .save()))
        .contains("column \"col1\" is not in");
  }

  @ParameterizedTest
  @ValueSource(strings = {"view", "catalog"})
  void defaultIsTheColumnsDefaultAndNullIsNull(String way) {
    through(way);
    db.run("ALTER SEQUENCE t_n_seq MAXVALUE 10");
    sql(
        "INSERT INTO $ "
            + (way.equals("view")
                ? "VALUES (DEFAULT, default, DEFAULT)"
                : "SELECT DEFAULT, default, DEFAULT"));
    sql("INSERT INTO $ SELECT DEFAULT, 1, DEFAULT");
    sql("INSERT INTO $ VALUES (11, DEFAULT, NULL), (12, NULL, DEFAULT), (DEFAULT, 1, 2)");
    sql("INSERT INTO $ (dst, n) VALUES (DEFAULT, 13), (/* default */ NULL, 14)");
    sql("INSERT INTO $ (src, n, dst) SELECT DEFAULT, 15, NULL AS default");
    sql("INSERT INTO $ SELECT c, b, a FROM VALUES (DEFAULT, 1, 16), (2, NULL, 17) AS x (a, b, c)");
    session.sql("INSERT INTO " + target + " VALUES (:n, DEFAULT, 2)", Map.of("n", 18));
    assertThat(String.join(" ", rows()))
        .isEqualTo(
            "(1,7,8) (2,1,8) (3,1,2) (11,7,) (12,,8) (13,7,8) (14,7,) (15,7,) (16,1,8) (17,,2) (18,7,2)");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "row_number() OVER (ORDER BY id), DEFAULT, 1 FROM range(1)",
        "explode(array(1)), DEFAULT, 1",
        "1 AS a, DEFAULT, a FROM range(5) ORDER BY id LIMIT 1"
      })
  void defaultOutlastsWhatSparkMakesOfASelect(String query) {
    through("view");
    sql("INSERT INTO v SELECT " + query);
    assertThat(rows()).containsExactly("(1,7,1)");
  }

  @Test
  void theServerWorksOutEachDefault() {
    db.run(
        "CREATE DOMAIN tag AS text DEFAULT 'none'",
        """
        CREATE TABLE u (id int GENERATED ALWAYS AS IDENTITY, token uuid DEFAULT gen_random_uuid(),
          tag tag, at timestamptz, twice int GENERATED ALWAYS AS (id * 2) STORED)""");
    view("dbtable 'u'");
    String row = "(DEFAULT, DEFAULT, %s, current_timestamp(), DEFAULT)";
    sql(
        "INSERT INTO v VALUES "
            + String.join(", ", row, row, row).formatted("DEFAULT", "NULL", "DEFAULT"));
    assertThat(
            db.column(
                "SELECT concat_ws(' ', sum(id), count(DISTINCT token), count(tag), count(at), sum(twice)) FROM u"))
        .containsExactly("6 3 2 3 12");
  }

  @ParameterizedTest
  @ValueSource(strings = {"update", "upsert"})
  void defaultReplacesAStoredValue(String operation) {
    db.run("INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)");
    view("dbtable 't', operation '" + operation + "'");
    sql("INSERT INTO v VALUES (1, DEFAULT, 0), (2, NULL, DEFAULT), (3, DEFAULT, 1)");
    assertThat(String.join(" ", rows()))
        .isEqualTo("(1,7,0) (2,,8)" + (operation.equals("upsert") ? " (3,7,1)" : ""));
    assertThat(failure(() -> sql("INSERT INTO v VALUES (1, 1, 1), (DEFAULT, 1, 1)")))
        .contains("column \"n\", which cannot be DEFAULT");
    assertThat(failure(() -> sql("INSERT INTO v VALUES (1, DEFAULT, 1), (1, 1, 1)")))
        .contains("more than once");
  }

  @Test
  void aDefaultThatSparkWouldComputeWithIsRefused() {
    through("view");
    assertThat(failure(() -> sql("INSERT INTO v SELECT 1, col2 + 1, 1 FROM VALUES (1, DEFAULT)")))
        .contains("Cannot tell which values are DEFAULT", "leave the column out");
    assertThat(rows()).isEmpty();
  }

  @Test
  void eachStatementOfAScriptHasItsOwnDefaults() {
    assumeSparkFour();
    through("view");
    session.conf().set("spark.sql.scripting.enabled", "true");
    session.sql(
        """
        BEGIN
          INSERT INTO v VALUES (1, DEFAULT, NULL);
          INSERT INTO v VALUES (2, NULL, NULL);
          INSERT INTO v VALUES (3, NULL, DEFAULT);
        END""");
    sql("EXECUTE IMMEDIATE 'INSERT INTO v VALUES (?, DEFAULT, NULL)' USING 4");
    assertThat(rows()).containsExactly("(1,7,)", "(2,,)", "(3,,8)", "(4,7,)");
  }
}
