package dev.eachbatch.examples;

import dev.eachbatch.Backfill;
import dev.eachbatch.Batch;
import dev.eachbatch.CountResult;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Snapshot;
import dev.eachbatch.loader.Lazy;
import dev.eachbatch.loader.Loaders;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/**
 * Java versions of the main examples in the manual, for the tables of shop.sql. ExamplesIT runs
 * every method, and ManualIT checks that the manual quotes them exactly.
 */
public final class Recipes {
  private Recipes() {}

  /** Reads a whole table. */
  public static Dataset<Row> read(SparkSession spark, String url) {
    Dataset<Row> users =
        spark.read().format("eachbatch").option("url", url).option("dbtable", "users").load();
    return users;
  }

  /** Reads with a filter, which PostgreSQL evaluates. */
  public static Dataset<Row> filter(SparkSession spark, String url) {
    Dataset<Row> large =
        spark
            .read()
            .format("eachbatch")
            .options(Map.of("url", url, "dbtable", "orders"))
            .load()
            .where("total >= 290");
    return large;
  }

  /** Prints how a table would be read. */
  public static void plan(SparkSession spark, String url) {
    System.out.println(EachBatch.table(spark, Map.of("url", url, "dbtable", "users")).plan());
  }

  /** Prints the WHERE condition of each batch. */
  public static void walk(SparkSession spark, String url) {
    EachBatch users = EachBatch.table(spark, Map.of("url", url, "dbtable", "users"));
    for (Batch batch : users.batches()) {
      System.out.println(batch.condition());
    }
  }

  /** Counts a table in runs of at most a minute each. */
  public static long count(SparkSession spark, String url) {
    EachBatch users = EachBatch.table(spark, Map.of("url", url, "dbtable", "users"));
    CountResult result = users.count().maxRunTime(Duration.ofMinutes(1)).run();
    while (!result.done()) {
      result = users.count().maxRunTime(Duration.ofMinutes(1)).resumeFrom(result.token()).run();
    }
    return result.count();
  }

  /** Joins each batch with another table inside PostgreSQL. */
  public static Dataset<Row> join(SparkSession spark, String url) {
    Dataset<Row> totals =
        spark
            .read()
            .format("eachbatch")
            .option("url", url)
            .option("dbtable", "users")
            .option("where", "admin")
            .option("batchQuery", "SELECT email, total FROM batch b JOIN orders ON user_id = b.id")
            .load();
    return totals;
  }

  /** Writes two tables to Parquet as of the same moment. */
  public static void snapshot(SparkSession spark, String url, String out) {
    try (Snapshot snapshot = EachBatch.snapshot(spark, Map.of("url", url))) {
      for (String table : List.of("users", "orders")) {
        Map<String, String> options =
            Map.of("url", url, "dbtable", table, "snapshotId", snapshot.id());
        spark.read().format("eachbatch").options(options).load().write().parquet(out + "/" + table);
      }
    }
  }

  /** Appends the orders that are new since the last call to a Parquet folder. */
  public static void resumable(SparkSession spark, String url, String out) throws Exception {
    spark
        .readStream()
        .format("eachbatch")
        .option("url", url)
        .option("dbtable", "orders")
        .load()
        .writeStream()
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", out + "/checkpoint")
        .start(out + "/orders")
        .awaitTermination();
  }

  /** Fills a column with a backfill, after printing its dry run. */
  public static void fill(SparkSession spark, String url) {
    EachBatch users = EachBatch.table(spark, Map.of("url", url, "dbtable", "users"));
    Backfill fill = users.backfill("fill-score").set("score = 0").where("score IS NULL");
    System.out.println(fill.dryRun());
    System.out.println(fill.maxRunTime(Duration.ofHours(2)).run());
  }

  /** Moves old orders to another table, batch by batch. */
  public static void archive(EachBatch orders) {
    orders
        .backfill("archive-orders")
        .indexWhere("id < 50")
        .statement(
            """
            WITH moved AS (DELETE FROM orders o USING batch b WHERE o.id = b.id RETURNING o.*)
            INSERT INTO old_orders SELECT * FROM moved""")
        .run();
  }

  /** Sets a column to what Spark computes. */
  public static void compute(EachBatch users) {
    users
        .backfill("lengths")
        .select("email")
        .into("score")
        .compute(rows -> rows.selectExpr("id", "length(email) AS score"))
        .run();
  }

  /** Runs Java code inside the transaction of each batch. */
  public static void forEach(EachBatch users) {
    users
        .backfill("reset-scores")
        .forEach(
            (connection, batch) -> {
              try (Statement sql = connection.createStatement()) {
                sql.execute("UPDATE users SET score = 1 WHERE " + batch.condition());
              }
            })
        .run();
  }

  /** Updates each user's score with the total of their orders. */
  public static void score(Dataset<Row> orders, String url) {
    Dataset<Row> scores = orders.groupBy("user_id").sum("total").toDF("id", "score");
    scores
        .write()
        .format("eachbatch")
        .options(Map.of("url", url, "dbtable", "users", "operation", "update"))
        .mode("append")
        .save();
  }

  /** Adds the user's email to each click, fetching only those users. */
  public static Dataset<Row> lookup(EachBatch users, Dataset<Row> clicks) {
    Dataset<Row> enriched =
        users.lookup(clicks).on("user_id", "id").select("email").prefix("user_").left();
    return enriched;
  }

  /** Loads two rows with one query. */
  public static void budget(String url) {
    try (Loaders loaders = Loaders.open(Map.of("url", url))) {
      Lazy<Optional<Row>> first = loaders.table("users").find(1);
      Lazy<Optional<Row>> second = loaders.table("users").find(2);
      System.out.println(first.get() + " " + second.get());
      assert loaders.queries().size() == 1;
    }
  }

  /** Loads the email of each order's user, a thousand orders at a time. */
  public static Dataset<String> emails(Dataset<Row> orders, String url) {
    Dataset<String> emails =
        orders.mapPartitions(
            Loaders.<Row, String>mapPartitions(
                Map.of("url", url),
                (loaders, order) ->
                    loaders
                        .table("users")
                        .find(order.getAs("user_id"))
                        .map(user -> user.map(row -> row.<String>getAs("email")).orElse(""))),
            Encoders.STRING());
    return emails;
  }

  /** Exports every table of a database to Parquet. */
  public static void database(SparkSession spark, String url, String out) {
    Database shop = EachBatch.database(spark, Map.of("url", url));
    System.out.println(shop.export(out + "/shop"));
  }
}
