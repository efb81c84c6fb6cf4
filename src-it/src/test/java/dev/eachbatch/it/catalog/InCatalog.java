package dev.eachbatch.it.catalog;

import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/**
 * Gives each test the catalogs pg, which allows DDL, and plain. In its SQL, $ is the test's schema.
 */
public abstract class InCatalog extends InSchema {
  public SparkSession session;

  @BeforeEach
  void setUpCatalogs() {
    assumeTrue(!spark().version().startsWith("3."), "needs Spark 4");
    session = spark().newSession();
    SparkSession.setActiveSession(session);
    for (String catalog : List.of("pg", "plain")) {
      session.conf().set("spark.sql.catalog." + catalog, "dev.eachbatch.spark.EachBatchCatalog");
      session.conf().set("spark.sql.catalog." + catalog + ".url", db.url());
    }
    session.conf().set("spark.sql.catalog.pg.allowDdl", "true");
    session.conf().set("spark.sql.catalog.plain.batchRows", "100");
  }

  @AfterEach
  void restoreSession() {
    SparkSession.setActiveSession(spark());
  }

  public void sql(String... statements) {
    Stream.of(statements).forEach(statement -> session.sql(statement.replace("$", db.name())));
  }

  public List<String> rows(String table) {
    return db.column("SELECT to_json(r) FROM " + table + " r ORDER BY r");
  }
}
