package dev.eachbatch.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.io.InputStream;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * The benchmark's tables, in a schema of their own so that no table of a given server is dropped.
 */
record Tables(String url) {
  private static final String SCHEMA = "eachbatch_benchmark";

  /** Loads benchmark-tables.sql, unless the schema already has it at this size. */
  static Tables load(String serverUrl, long rows) throws IOException, SQLException {
    Tables tables =
        new Tables(serverUrl + (serverUrl.contains("?") ? "&" : "?") + "currentSchema=" + SCHEMA);
    String loaded = rows + " rows";
    if (loaded.equals(
        tables.value(
            "SELECT coalesce(obj_description(to_regnamespace('"
                + SCHEMA
                + "'), 'pg_namespace'), '')"))) {
      return tables;
    }
    System.out.println("Loading the tables...");
    tables.run("CREATE SCHEMA IF NOT EXISTS " + SCHEMA);
    try (InputStream file =
        requireNonNull(Tables.class.getResourceAsStream("/benchmark-tables.sql"))) {
      tables.run(
          new String(file.readAllBytes(), UTF_8)
              .replace(":rows", Long.toString(rows))
              .split(";\n", -1));
    }
    tables.run("COMMENT ON SCHEMA " + SCHEMA + " IS '" + loaded + "'", "CHECKPOINT");
    return tables;
  }

  /** Makes a table with the key id from a query, unless it is there, and returns its name. */
  String derive(String name, String query) throws SQLException {
    if (value("SELECT to_regclass('" + name + "') IS NULL").equals("t")) {
      run(
          "CREATE TABLE %1$s AS %2$s; ALTER TABLE %1$s ADD PRIMARY KEY (id)".formatted(name, query),
          "VACUUM (FREEZE, ANALYZE) " + name,
          "CHECKPOINT");
    }
    return name;
  }

  /** Returns a query for ten times the rows of events. */
  static String timesTen() {
    return "SELECT id + copy * %d AS id, user_id, project_id, action, confidential, amount, score, created_at, due_on, note FROM generate_series(0, 9) copy, events"
        .formatted(Bench.ROWS);
  }

  void run(String... statements) throws SQLException {
    try (Connection connection = DriverManager.getConnection(url);
        Statement statement = connection.createStatement()) {
      for (String sql : statements) {
        statement.execute(sql);
      }
    }
  }

  String value(String sql) throws SQLException {
    try (Connection connection = DriverManager.getConnection(url);
        Statement statement = connection.createStatement();
        ResultSet result = statement.executeQuery(sql)) {
      result.next();
      return result.getString(1);
    }
  }
}
