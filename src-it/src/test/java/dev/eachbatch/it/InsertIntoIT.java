package dev.eachbatch.it;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Which column each value of a statement goes to, and what DEFAULT stores. */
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

  /** With the target for each $. */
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
}
