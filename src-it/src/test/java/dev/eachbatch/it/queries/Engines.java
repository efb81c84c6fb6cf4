package dev.eachbatch.it.queries;

import static dev.eachbatch.it.fixture.Sparks.spark;

import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Two Spark sessions with the same table names: one reads PostgreSQL through the connector, and the
 * other Parquet copies that Spark's own JDBC source made.
 */
public final class Engines {
  /** The names of two small tables that are Parquet in both sessions. */
  static final String FEW = "few";

  static final String SOME = "some_more";

  private final SparkSession connector = session();
  private final SparkSession parquet = session();
  private final Schema db;
  private final Path directory;

  public Engines(Schema db, Path directory) {
    this.db = db;
    this.directory = directory;
    for (Table table : Table.values()) {
      table.statements().forEach(db::run);
      copy(table.sqlName(), "TABLE " + table.sqlName());
    }
    share(FEW, Table.rows("g", 12, 20));
    share(SOME, Table.rows("nullif(g % 25 * 7, 0)", 40, 21));
    connector.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    connector.conf().set("spark.sql.catalog.pg.url", db.url());
    // The plainest plans are the quickest here, and the least likely to share a bug of Spark's.
    parquet.conf().set("spark.sql.adaptive.enabled", false);
    parquet.conf().set("spark.sql.codegen.wholeStage", false);
    parquet.conf().set("spark.sql.codegen.factoryMode", "NO_CODEGEN");
    parquet.conf().set("spark.sql.shuffle.partitions", 1);
    parquet.conf().set("spark.sql.autoBroadcastJoinThreshold", -1);
  }

  /**
   * Turns isolation off, or generated code would ask the driver about every possible class name.
   */
  private static SparkSession session() {
    SparkSession session = spark().newSession();
    session.conf().set("spark.sql.artifact.isolation.enabled", false);
    // This rule moves a scalar subquery's join between an ORDER BY and its LIMIT, even over
    // Parquet.
    String rule = "org.apache.spark.sql.catalyst.optimizer.PushProjectionThroughLimit";
    session.conf().set("spark.sql.optimizer.excludedRules", rule + "," + rule + "AndOffset");
    return session;
  }

  private void share(String name, String rows) {
    connector.read().parquet(copy(name, rows)).createOrReplaceTempView(name);
  }

  /** The oracle reads each copy only once, since opening Parquet takes longer than a query here. */
  private String copy(String name, String rows) {
    String path = directory.resolve(name).toString();
    Dataset<Row> copy =
        spark()
            .read()
            .format("jdbc")
            .option("url", db.url())
            .option(
                "query",
                "SELECT id, ref, name::text, v, tag, nullif(price, 'NaN')::numeric(8, 2) AS price FROM (%s) t"
                    .formatted(rows))
            .load();
    copy.write().parquet(path);
    parquet
        .read()
        .schema(copy.schema())
        .parquet(path)
        .localCheckpoint(false)
        .createOrReplaceTempView(name);
    return path;
  }

  /**
   * Spark 3 refuses a subquery that aggregates and is correlated with an expression. And Spark's
   * optimizer fails on a scalar subquery over some unions of a CTE.
   */
  public boolean canRun(Query query) {
    try {
      oracle(query).queryExecution().optimizedPlan();
      return true;
    } catch (Exception e) {
      if (String.valueOf(e.getMessage())
          .matches("(?s).*CORRELATED_COLUMN_IS_NOT_ALLOWED.*|key not found: .*")) {
        return false;
      }
      throw e;
    }
  }

  public List<Row> overParquet(Query query) {
    return oracle(query).collectAsList();
  }

  private Dataset<Row> oracle(Query query) {
    query
        .cached()
        .ifPresent(
            sql ->
                parquet.sql(sql.replace(Query.CATALOG, "")).createOrReplaceTempView(Query.CACHED));
    return parquet.sql(query.sql().replace(Query.CATALOG, ""));
  }

  /** Passes the query's DataFrame over PostgreSQL to the actions. */
  public void overPostgres(
      Query query, Map<String, String> settings, Consumer<Dataset<Row>> actions) {
    SparkSession.setActiveSession(connector);
    try {
      settings.forEach(connector.conf()::set);
      for (Table table : query.tables()) {
        connector
            .read()
            .format("eachbatch")
            .options(db.options("dbtable=" + table.sqlName()))
            .load()
            .createOrReplaceTempView(table.sqlName());
      }
      query.cached().ifPresent(sql -> sql(sql).cache().createOrReplaceTempView(Query.CACHED));
      actions.accept(sql(query.sql()));
    } finally {
      connector.catalog().clearCache();
      settings.keySet().forEach(connector.conf()::unset);
      SparkSession.setActiveSession(spark());
    }
  }

  /** The catalog needs Spark 4, so on Spark 3 temporary views stand in for it. */
  private Dataset<Row> sql(String sql) {
    String prefix = isSpark3() ? "" : "pg." + db.name() + ".";
    return connector.sql(sql.replace(Query.CATALOG, prefix));
  }

  private static boolean isSpark3() {
    return spark().version().startsWith("3.");
  }
}
