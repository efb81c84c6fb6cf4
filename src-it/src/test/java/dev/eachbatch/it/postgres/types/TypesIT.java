package dev.eachbatch.it.postgres.types;

import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** One line a case: a type, a stored value, and the Spark type and value that it arrives as. */
class TypesIT extends InSchema {
  /**
   * "=" is PostgreSQL's own text; "!" is unrepresentable. The JVM is in Berlin, the session in UTC.
   */
  private static final String CASES =
      """
      boolean | t | boolean | true
      smallint | -32768 | smallint | =
      int | 2147483647 | int | =
      bigint | -9223372036854775808 | bigint | =
      oid | 4294967295 | decimal(20,0) | =
      real | -0 | float | -0.0
      real | NaN | float | =
      float8 | 1.7976931348623157e308 | double | 1.7976931348623157E308
      float8 | -Infinity | double | =
      numeric(9,2) | -9999999.99 | decimal(9,2) | =
      numeric(18,0) | 999999999999999999 | decimal(18,0) | =
      numeric(19,19) | -0.9999999999999999999 | decimal(19,19) | =
      numeric(38,5) | -999999999999999999999999999999999.99999 | decimal(38,5) | =
      numeric(50,10) | 12 | decimal(38,0) | 12
      numeric(50,2) | 12.34 | decimal(38,2) | =
      numeric(50,10) | 1e39 | decimal(38,0) | !
      numeric(5,-2) | 9999900 | decimal(7,0) | =
      numeric(2,4) | 0.0099 | decimal(4,4) | =
      numeric(9,2) | NaN | decimal(9,2) | !
      numeric | 0.6666666666666666666666 | decimal(38,22) | =
      numeric | 0.10000000000000000001 | decimal(38,20) | =
      numeric | 1e30 | decimal(38,7) | 1000000000000000000000000000000.0000000
      numeric | 99999999999999999999.9999999999999999995 | decimal(38,18) | !
      numeric | -Infinity | decimal(38,18) | !
      money | -1234.5 | string | =
      text | a"b\\c 😀 | string | =
      varchar(5) | ab | string | =
      char(5) | OSL | string | OSL
      "char" | x | string | =
      name | pg_class | string | =
      extensions.citext | MiXed | string | =
      uuid | FFFFFFFF-0000-4000-8000-0123456789AB | string | =
      json | {"b":  1, "a": 2} | string | =
      jsonb | {"b":  1, "a": 2} | string | =
      jsonb | null | string | =
      jsonb | 1 | string | =
      jsonb | "\\u0001 é😀" | string | =
      document | [] | string | =
      xml | <a/> | string | =
      inet | 10.0.0.1 | string | =
      interval | -178000000 years 1 microsecond | string | =
      point | (0.1,1e300) | string | =
      int4range | empty | string | =
      tstzrange | [2024-01-01 00:00+00,) | string | =
      aclitem | =r/pg_monitor | string | =
      extensions.isbn13 | 978-0-393-04002-9 | string | =
      tier | high | string | =
      pair | (,) | string | =
      pct | 12.5 | decimal(5,2) | 12.50
      bit(1) | 1 | boolean | true
      bit(9) | 100000001 | binary | =
      varbit | 0110 | string | =
      bytea | abc | binary | abc
      date | 1582-10-10 | date | =
      date | 4713-01-01 BC | date | -4712-01-01
      date | 5874897-12-31 | date | +5874897-12-31
      date | -infinity | date | 0001-01-01
      timestamptz | 1500-01-01 00:00:00.000001+00 | timestamp | 1500-01-01 00:00:00.000001
      timestamptz | infinity | timestamp | 9999-12-31 23:59:59.999
      timestamptz | -infinity | timestamp | 0001-01-01 00:00:00
      timestamptz | 294247-01-10 04:00:54.775807+00 | timestamp | +294247-01-10 04:00:54.775807
      timestamptz | 294247-01-10 04:00:54.775808+00 | timestamp | !
      timestamp | 2030-03-31 02:30 | timestamp_ntz | 2030-03-31 02:30:00
      timestamp | infinity | timestamp_ntz | 9999-12-31 23:59:59.999
      timestamp | 294276-12-31 23:59:59 | timestamp_ntz | !
      time | 24:00 | timestamp_ntz | 1970-01-02 00:00:00
      timetz | 12:00:00.123456+05:30 | timestamp | 1970-01-01 06:30:00.123456
      int[] | {} | array<int> | []
      int[] | [0:2]={1,NULL,3} | array<int> | [1, null, 3]
      int[] | {{1},{2}} | array<int> | !
      int[][] | {{1,NULL},{3,4}} | array<array<int>> | [[1, null], [3, 4]]
      text[] | {"a,b",NULL,"NULL",""} | array<string> | [a,b, null, NULL, ]
      char(3)[] | {a} | array<string> | [a]
      pct[] | {1.5} | array<decimal(5,2)> | [1.50]
      numeric[] | {1.5,NULL} | array<decimal(38,18)> | [1.500000000000000000, null]
      inet[] | {10.0.0.1} | array<string> | [10.0.0.1]
      box[] | {(1,1),(0,0);(2,2),(1,1)} | array<string> | [(1,1),(0,0), (2,2),(1,1)]
      tier[] | {low,NULL} | array<string> | [low, null]
      pair[] | {"(1,2)"} | array<string> | [(1,2)]
      jsonb[] | {"[1]"} | array<string> | [[1]]
      oid[] | {4294967295} | array<bigint> | [4294967295]
      date[] | {infinity} | array<date> | [9999-12-31]
      timestamp[] | {2030-01-01 01:00} | array<timestamp_ntz> | [2030-01-01 01:00:00]
      """;

  /** As above, with the Spark type asked for in customSchema. */
  private static final String CUSTOM =
      """
      numeric | 1e40 | string | =
      numeric | 1e25 | decimal(38,4) | 10000000000000000000000000.0000
      numeric(9,3) | 1.005 | decimal(9,2) | 1.01
      numeric | NaN | double | =
      numeric | 12.0 | bigint | 12
      numeric | 12.5 | bigint | !
      int | 7 | bigint | =
      bigint | 3000000000 | int | !
      int | 7 | decimal(38,0) | =
      float8 | 0.1234567890123456 | decimal(20,16) | =
      money | 1.5 | decimal(19,2) | 1.50
      boolean | t | string | =
      timestamp | infinity | string | =
      timestamp | 2030-03-31 02:30 | timestamp_ntz | 2030-03-31 02:30:00
      timestamp | 2030-07-01 12:00 | timestamp | 2030-07-01 10:00:00
      timestamp | 2030-03-31 02:30 | timestamp | 2030-03-31 01:30:00
      timestamp | 2030-10-27 02:30 | timestamp | 2030-10-27 01:30:00
      timestamp | 12030-07-01 12:00 | timestamp | +12030-07-01 10:00:00
      timestamp | 294276-12-31 23:59:59 | timestamp | !
      time | 24:00 | timestamp | 1970-01-01 23:00:00
      numeric | 0.6666666666666666666666 | decimal(38,18) | 0.666666666666666667
      date | 2030-01-01 | timestamp | 2029-12-31 23:00:00
      int[] | {{1},{2}} | array<array<bigint>> | [[1], [2]]
      int[] | {{1},{2}} | string | =
      numeric[] | {NaN} | array<string> | [NaN]
      """;

  @TestFactory
  Stream<DynamicTest> eachTypeIsReadAndFiltered() {
    db.extension("citext");
    db.extension("isn");
    db.run(
        "CREATE TYPE tier AS ENUM ('low', 'high'); CREATE TYPE pair AS (a int, b int); CREATE DOMAIN pct AS numeric(5,2)",
        "CREATE DOMAIN document AS jsonb");
    return Stream.concat(
        CASES.lines().map(line -> DynamicTest.dynamicTest(line, () -> check(line, false))),
        CUSTOM
            .lines()
            .map(
                line -> DynamicTest.dynamicTest("customSchema: " + line, () -> check(line, true))));
  }

  private void check(String line, boolean custom) {
    String[] parts = line.split(" \\| ", -1);
    assumeTrue(
        !parts[0].matches("numeric\\((5,-2|2,4)\\)")
            || db.number("SHOW server_version_num") >= 150_000);
    db.run(
        "DROP TABLE IF EXISTS t; CREATE TABLE t (n int PRIMARY KEY, v %s); INSERT INTO t VALUES (1, $v$%s$v$), (2, NULL)"
            .formatted(parts[0], parts[1]));
    String schema = "customSchema=" + (custom ? "V " + parts[2] : "");
    Dataset<Row> rows = db.read(schema);
    assertThat(rows.schema().apply("v").dataType().simpleString()).isEqualTo(parts[2]);
    if (parts[3].equals("!")) {
      assertThat(failure(rows::collectAsList))
          .contains(
              db.name() + ".t: column \"v\" holds ", "customSchema", "onUnrepresentable=null");
      Dataset<Row> lenient = db.read(schema, "onUnrepresentable=null");
      assertThat(lines(lenient.where("v IS NULL"))).containsExactly("1 | null", "2 | null");
      assertThat(lenient.where("v IS NOT NULL").count()).isZero();
      return;
    }
    String expected =
        parts[3].equals("=") ? db.asPsql("SELECT concat(v) FROM t WHERE n = 1").get(0) : parts[3];
    assertThat(lines(rows)).containsExactly("1 | " + expected, "2 | null");
    if (!parts[2].startsWith("array")) {
      String literal = "CAST('%s' AS %s)".formatted(expected.replace("\\", "\\\\"), parts[2]);
      assertThat(numbers(rows.where("v = " + literal + " AND NOT v > " + literal)))
          .containsExactly(1L);
    }
  }

  @Test
  void aPushedFilterDoesNotCountWhatCannotBeRead() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, price numeric(9,2)); INSERT INTO t VALUES (1, 'NaN'), (2, 9)");
    assertThat(failure(() -> db.read().where("price > 5").count()))
        .startsWith(
            "Cannot read "
                + db.name()
                + ".t: column \"price\" holds NaN, which decimal(9,2) cannot hold.");
    assertThat(db.read("where=price <> 'NaN'").where("price > 5").count()).isEqualTo(1);
  }

  @Test
  void arraysWithNoDeclaredDimensionsAndManyRows() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, CASE WHEN g % 7 > 0 THEN ARRAY[nullif(g % 3, 0)::text, g::text] END AS tags FROM generate_series(1, 30000) g",
        "ALTER TABLE t ADD PRIMARY KEY (n)");
    assertThat(
            db.read("batchRows=9000", "numPartitions=1")
                .where(
                    "CASE WHEN n % 7 = 0 THEN tags IS NULL ELSE tags <=> array(string(nullif(n % 3, 0)), string(n)) END")
                .count())
        .isEqualTo(30_000);
  }

  @Test
  void sumsAndAveragesThatOutgrowTheirColumn() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, big bigint, price numeric(12,2))",
        "INSERT INTO t SELECT g, 9e18, 9999999999.99 FROM generate_series(1, 4) g");
    assertThat(lines(db.sql("SELECT avg(big) FROM t"))).containsExactly("9.0E18");
    Dataset<Row> sums = db.sql("SELECT sum(price), avg(price), count(*) FROM t");
    assertThat(explain(sums)).contains("PushedAggregates: [SUM(price)");
    assertThat(lines(sums)).containsExactly("39999999999.96 | 9999999999.990000 | 4");
  }

  @ParameterizedTest
  @ValueSource(strings = {"LATIN1", "WIN1252", "SQL_ASCII"})
  void otherEncodings(String encoding) throws SQLException {
    db.run(
        "CREATE DATABASE %s ENCODING '%s' LOCALE 'C' TEMPLATE template0"
            .formatted(db.name(), encoding));
    try (Schema other = new Schema(Database.with(Database.url(), "dbname=" + db.name()))) {
      String high = encoding.equals("LATIN1") ? "ÿ" : "€";
      other.run(
          "CREATE TABLE t (name text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('é'), ('"
              + high
              + "')");
      Dataset<Row> rows = other.read("batchRows=1");
      assertThat(lines(rows.where("name = 'é' OR name = '😀'"))).containsExactly("é");
      assertThat(lines(rows.where("name > 'é' AND name < '😀'"))).containsExactly(high);
      assertThat(lines(rows.where("name LIKE 'é%'"))).containsExactly("é");
      assertThat(lines(rows.selectExpr("max(name)"))).containsExactly(high);
      other.run("ALTER TABLE t ADD body jsonb DEFAULT '[\"" + high + "\"]'");
      Dataset<Row> bodies = other.read().select("body");
      String body = "[\"" + high + "\"]";
      assertThat(lines(bodies)).containsExactly(body, body, body);
      assertThat(lines(bodies.distinct())).containsExactly(body);
      if (encoding.equals("SQL_ASCII")) {
        other.run(
            "CREATE TABLE raw (n int PRIMARY KEY, body text); INSERT INTO raw VALUES (1, E'\\xff')");
        assertThat(failure(() -> other.read("dbtable=raw").collectAsList()))
            .contains("column \"body\" holds bytes that are not UTF-8");
        assertThat(
                lines(
                    other.read("dbtable=raw", "customSchema=body BINARY").selectExpr("hex(body)")))
            .containsExactly("FF");
      }
    } finally {
      db.run("DROP DATABASE " + db.name() + " WITH (FORCE)");
    }
  }

  @Test
  void theServersSettingsChangeNoValue() {
    db.run(
        "CREATE TABLE t (f float8 PRIMARY KEY, at timestamptz, wall timestamp, day date)",
        "INSERT INTO t VALUES (0.1, '2024-02-03 00:00+00', '2024-02-03 00:00', '2024-02-03')",
        "INSERT INTO t SELECT f + 1e-16, at, wall, day FROM t");
    Dataset<Row> rows =
        db.read(
            "batchRows=1",
            "sessionInitStatement=SET TimeZone = 'Asia/Kathmandu'; SET extra_float_digits = -5; SET DateStyle = 'ISO, DMY'; SET standard_conforming_strings = off");
    assertThat(
            lines(
                rows.where(
                        "at = timestamp'2024-02-03 00:00:00' AND wall = at AND day = '2024-02-03'")
                    .drop("f")))
        .containsExactly(
            "2024-02-03 00:00:00 | 2024-02-03 00:00:00 | 2024-02-03",
            "2024-02-03 00:00:00 | 2024-02-03 00:00:00 | 2024-02-03");
  }
}
