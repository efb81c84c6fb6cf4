package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the writes that a server's settings, or a column's idea of equality, could lead astray. */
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
    write(row.formatted("12.34", "0.25D"), GERMAN, "operation=update", "onMissingRow=fail");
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

  private void caseless(String key) {
    db.extension("citext");
    db.run(
        "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        "CREATE TABLE t (n serial, k %s, v int DEFAULT 0)".formatted(key));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"extensions.citext", "text COLLATE caseless", "varchar(9) COLLATE caseless"})
  void anUpdateOrDeleteFindsItsOwnSpellingOnly(String type) {
    caseless(type);
    db.run("CREATE INDEX ON t (k)", "INSERT INTO t (k) VALUES ('a'), ('A'), ('B')");
    String both = "SELECT * FROM VALUES ('a', 1), ('A', 2), ('b', 3) AS x (k, v)";
    for (String duplicates : List.of("onDuplicateKey=fail", "onDuplicateKey=any")) {
      db.run("UPDATE t SET v = 0");
      write(both, "operation=update", "matchKey=k", "numPartitions=1", duplicates);
      assertThat(rows()).containsExactly("(1,a,1)", "(2,A,2)", "(3,B,0)");
    }
    assertThat(
            failure(
                () ->
                    write(
                        "SELECT 'b' AS k", "operation=delete", "matchKey=k", "onMissingRow=fail")))
        .contains("no row has the key b");
    db.run("INSERT INTO t (k) SELECT g::text FROM generate_series(1, 20000) g", "ANALYZE t");
    assertThat(
            Cost.of(db, () -> write("SELECT 'a' AS k", "operation=delete", "matchKey=k")).buffers())
        .isBetween(1L, 50L);
    assertThat(db.column("SELECT k FROM t WHERE n <= 3 ORDER BY n")).containsExactly("A", "B");
  }

  @ParameterizedTest
  @ValueSource(strings = {"extensions.citext", "text COLLATE caseless"})
  void anUpsertGoesByItsUniqueIndex(String type) {
    caseless(type + " UNIQUE");
    db.run("INSERT INTO t (k) VALUES ('A')");
    write("SELECT 'a' AS k, 1 AS v", "operation=upsert", "matchKey=k");
    String both = "SELECT * FROM VALUES ('a', 2), ('A', 3) AS x (k, v)";
    assertThat(failure(() -> write(both, "operation=upsert", "matchKey=k", "numPartitions=1")))
        .contains("more than once");
    assertThat(rows()).containsExactly("(1,A,1)");
  }

  @Test
  void aStringKeyIsParsedBeforeItIsCompared() {
    db.run(
        "CREATE TABLE t (n int, id uuid, amount numeric(5,2), code char(3), span interval)",
        "CREATE INDEX ON t (id, amount, code, span)",
        "INSERT INTO t SELECT n, repeat('a', 32)::uuid, 1.5, 'x', span::interval FROM (VALUES (1, '1 day'), (2, '24 hours')) x (n, span)");
    write(
        "SELECT repeat('A', 32) AS id, '1.5' AS amount, 'x  ' AS code, 'P1D' AS span",
        "operation=delete",
        "matchKey=id, amount, code, span");
    assertThat(db.column("SELECT n FROM t")).containsExactly("2");
  }
}
