package dev.eachbatch.examples;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Locale;
import java.util.Map;
import org.apache.spark.sql.SparkSession;

/**
 * Exports one table to Parquet, and prints the plan and the speed. {@code mvn -q -Pexport} runs it
 * on a sample table in a temporary PostgreSQL. Add {@code -Durl}, {@code -Dtable} and optionally
 * {@code -Dout} to export a table of yours.
 */
public final class Export {
  private static final String SAMPLE =
      """
      CREATE TABLE users AS
      SELECT n::bigint AS id, 'user' || n || '@example.com' AS email, n % 7 = 0 AS admin,
        (n % 100000 / 100.0)::numeric(9,2) AS balance,
        timestamptz '2024-01-01 00:00+00' + n * interval '1 minute' AS created_at
      FROM generate_series(1, 1000000) n;
      ALTER TABLE users ADD PRIMARY KEY (id);
      """;

  private Export() {}

  public static void main(String[] args) throws IOException, SQLException {
    String url = setting("EXPORT_URL");
    String table = setting("EXPORT_TABLE");
    try {
      if (url.isEmpty() != table.isEmpty()) {
        throw new EachBatchException("Give both -Durl and -Dtable, or neither to export a sample.");
      } else if (!url.isEmpty()) {
        export(url, table);
        return;
      }
      try (EmbeddedPostgres postgres = EmbeddedPostgres.start();
          Connection connection = postgres.getPostgresDatabase().getConnection();
          Statement statement = connection.createStatement()) {
        statement.execute(SAMPLE);
        statement.execute("VACUUM ANALYZE users");
        export(postgres.getJdbcUrl("postgres", "postgres"), "users");
      }
    } catch (EachBatchException e) {
      System.err.println(e.getMessage());
      System.exit(1);
    }
  }

  private static void export(String url, String table) throws IOException {
    String given = setting("EXPORT_OUT");
    Path out = Path.of(given.isEmpty() ? "target/export.parquet" : given);
    if (!given.isEmpty() && Files.exists(out)) {
      throw new EachBatchException(out + " exists already. Give another -Dout, or remove it.");
    }
    try (SparkSession spark =
        SparkSession.builder().master("local[*]").appName("export").getOrCreate()) {
      Map<String, String> options = Map.of("url", url, "dbtable", table);
      System.out.println(EachBatch.table(spark, options).plan());

      long start = System.nanoTime();
      spark
          .read()
          .format("eachbatch")
          .options(options)
          .load()
          .write()
          .mode("overwrite")
          .parquet(out.toString());
      double seconds = (System.nanoTime() - start) / 1e9;

      long rows = spark.read().parquet(out.toString()).count();
      System.out.printf(
          Locale.ROOT,
          "%nExported %,d rows to %s in %.1f s: %,.0f rows a second, the JVM's warm-up included.%n",
          rows,
          out,
          seconds,
          rows / seconds);
    }
  }

  private static String setting(String name) {
    return System.getenv().getOrDefault(name, "").strip();
  }
}
