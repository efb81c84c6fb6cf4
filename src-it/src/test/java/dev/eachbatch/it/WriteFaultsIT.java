package dev.eachbatch.it;

import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Writes that a server's settings, or a column's idea of equality, could lead astray. */
class WriteFaultsIT extends InSchema {
  private static final String GERMAN = "sessionInitStatement=SET lc_monetary = 'de_DE.UTF-8'";

  private void write(String query, String... options) {
    write(spark().sql(query), options);
  }

  private void write(Dataset<Row> rows, String... options) {
    rows.write().format("eachbatch").options(db.options(options)).mode("append").save();
  }

  private List<String> rows() {
    return db.column("SELECT t::text FROM t ORDER BY n");
  }

  /** Skips the test, and says so, where the server lacks the locale; but never in CI. */
  private void assumeGerman() {
    try {
      db.run("SELECT set_config('lc_monetary', 'de_DE.UTF-8', true)");
    } catch (IllegalStateException missing) {
      assertThat(System.getenv("CI")).as("CI must have the locale de_DE.UTF-8").isNull();
      System.err.println("Skipping the test of money: the locale de_DE.UTF-8 is not installed.");
      assumeTrue(false, "de_DE.UTF-8 is not installed");
    }
  }

  @Test
  void aNumberIsTheSameMoneyInEveryLocale() {
    assumeGerman();
    db.run(
        "CREATE DOMAIN price AS money",
        "CREATE TABLE t (n money PRIMARY KEY, one price, many money[], prices price[])",
        "CREATE VIEW amounts AS SELECT concat_ws(' ', n::numeric, one::numeric, many::numeric[], prices::money[]::numeric[]) FROM t ORDER BY n");
    String row = "SELECT %s AS n, %2$s AS one, array(%2$s, NULL) AS many, array(%2$s) AS prices";
    write(row.formatted("12.34", "-1234.5"), GERMAN);
    write(row.formatted("1.5", "7"), GERMAN, "operation=upsert");
    assertThat(db.column("TABLE amounts"))
        .containsExactly(
            "1.50 7.00 {7.00,NULL} {7.00}", "12.34 -1234.50 {-1234.50,NULL} {-1234.50}");
    write(row.formatted("12.34", "0.25"), GERMAN, "operation=update", "onMissingRow=fail");
    write("SELECT 1.5 AS n", GERMAN, "operation=delete");
    db.run("CREATE TABLE copy (LIKE t)");
    write(db.read(GERMAN), GERMAN, "dbtable=copy");
    assertThat(db.column("TABLE amounts")).containsExactly("12.34 0.25 {0.25,NULL} {0.25}");
    assertThat(db.column("SELECT copy::text FROM copy")).isEqualTo(rows());
    assertThat(lines(db.read(GERMAN, "customSchema=one DECIMAL(9,2)").select("n", "one")))
        .containsExactly("12,34 € | 0.25");
  }

  @ParameterizedTest
  @ValueSource(strings = {"insert", "upsert"})
  void whatIsReadIsWrittenBackUnderAnySettings(String operation) {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, s text, a text[], r int4range[], d date, ts timestamp, i interval, x xml, b bytea)",
        "INSERT INTO t VALUES (1, NULL, '{NULL,\"NULL\"}', '{NULL}', '0003-02-01', '0003-02-01 04:05', '-1 day +2 hours', 'a<b/>', '\\x00')",
        "CREATE TABLE copy (LIKE t INCLUDING ALL)");
    String settings =
        "sessionInitStatement=SET array_nulls = off; SET DateStyle = 'ISO, DMY'; SET IntervalStyle = sql_standard; SET xmloption = document; SET bytea_output = escape";
    write(db.read(settings), settings, "dbtable=copy", "operation=" + operation);
    assertThat(db.column("SELECT copy::text FROM copy")).isEqualTo(rows());
  }
}
