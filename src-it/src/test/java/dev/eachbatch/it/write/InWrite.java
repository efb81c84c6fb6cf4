package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.spark;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.SparkSession;

/** Writes to a test's schema. */
abstract class InWrite extends InSchema {
  void save(String mode, Dataset<?> rows, String... options) {
    rows.write().format("eachbatch").options(db.options(options)).mode(mode).save();
  }

  void save(String mode, String query, String... options) {
    save(mode, spark().sql(query), options);
  }

  List<String> rows(String table) {
    return db.column("SELECT r::text FROM " + table + " r ORDER BY 1");
  }

  /** Returns the names of the schema's tables, in order. */
  List<String> tables() {
    return db.column(
        "SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' ORDER BY 1");
  }

  /** Runs a statement through a catalog with that URL, with the table t for its $. */
  void inCatalog(String url, String statement) {
    SparkSession session = spark().newSession();
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", url);
    session.sql(statement.replace("$", "pg." + db.name() + ".t"));
  }
}
