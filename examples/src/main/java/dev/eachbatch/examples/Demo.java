package dev.eachbatch.examples;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.cli.Main;
import io.zonky.test.db.postgres.embedded.EmbeddedPostgres;
import java.io.IOException;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.stream.Stream;

/**
 * {@code bin/eachbatch demo} exports a temporary PostgreSQL, changes some rows, refreshes the
 * export and verifies it.
 */
public final class Demo {
  private static final String SHOP =
      """
      CREATE TABLE users AS
        SELECT n AS id, 'user' || n || '@example.com' AS email, md5(n::text) AS password_hash FROM generate_series(1, 10000) n;
      CREATE TABLE products AS SELECT n AS id, 'Product ' || n AS name, (n / 4.0)::numeric(8,2) AS price FROM generate_series(1, 500) n;
      CREATE TABLE orders (id bigint, day date, user_id int, total numeric(10,2), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
      CREATE TABLE orders_2024 PARTITION OF orders FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
      CREATE TABLE orders_2025 PARTITION OF orders FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
      INSERT INTO orders SELECT n, date '2024-01-01' + n / 500, 1 + n % 10000, n % 9000 / 100.0 FROM generate_series(1, 200000) n;
      ALTER TABLE users ADD PRIMARY KEY (id);
      ALTER TABLE products ADD PRIMARY KEY (id);
      ANALYZE""";

  private static final String CHANGES =
      "UPDATE orders SET total = 0 WHERE id = 199999; DELETE FROM products WHERE id = 7";

  private Demo() {}

  public static void main(String[] args) throws IOException, SQLException {
    String dir = Files.createTempDirectory("eachbatch-demo").toString();
    System.out.println("Starting a PostgreSQL with a small shop...");
    try (EmbeddedPostgres postgres = EmbeddedPostgres.start();
        Connection connection = postgres.getPostgresDatabase().getConnection();
        Statement statement = connection.createStatement()) {
      statement.execute(SHOP);
      String url = "postgresql://postgres@localhost:" + postgres.getPort() + "/postgres";
      String mask = "users.email=md5(email)";
      String[] export = {
        "export", url, dir, "--drop-column", "users.password_hash", "--mask", mask
      };
      run(export);
      System.out.printf("%nThe application goes on: %s%n", CHANGES);
      statement.execute(CHANGES);
      run("verify", url, dir, "--mask", mask);
      run(export);
      run("verify", url, dir, "--mask", mask);
    }
    System.out.printf(
        "%nThe files are in %s. For a database of yours, see bin/eachbatch export --help.%n", dir);
  }

  private static void run(String... args) {
    System.out.printf(
        "%n$ bin/eachbatch %s%n",
        Stream.of(args)
            .map(word -> word.contains("(") ? "'" + word + "'" : word)
            .collect(joining(" ")));
    int code = Main.run(System.out, System.err, args);
    if (code != 0) {
      throw new IllegalStateException("The command ended with " + code + ".");
    }
  }
}
