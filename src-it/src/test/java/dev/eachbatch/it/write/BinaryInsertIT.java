package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** An insert goes by binary COPY if each of its columns can, and stores what text would. */
class BinaryInsertIT extends InSchema {
  /**
   * Each line has a column's type, and Spark SQL for its value. In that, r is any long, and s a
   * long of any magnitude.
   */
  private static final List<String[]> COLUMNS =
      """
      int8: s
      int8: int(s % 2147483648)
      int4: int(s % 2147483648)
      int2: smallint(s % 32768)
      bool: r > 0
      float8: array(double(s) / 7, double(s) * 1e280, -double(0), double('NaN'), double('-inf'))[pmod(n, 5)]
      float4: array(float(s / 7), float('1e-45'), float('NaN'), float('inf'))[pmod(n, 4)]
      numeric: cast(concat(s, 'e-', pmod(r, 19)) AS decimal(38, 18))
      numeric: cast(concat(s, 'e', pmod(r, 19)) AS decimal(38, 0))
      numeric: cast(concat(s, 'e-', 19 + pmod(r, 20)) AS decimal(38, 38))
      numeric(12,2): cast(concat(s % 100000000000, 'e-5') AS decimal(11, 5))
      money_amount: cast(concat(s % 100000, 'e-3') AS decimal(5, 3))
      bytea: unhex(repeat(hex(r), pmod(n, 50)))
      text: repeat(concat(s, array('', '€😀', '\\t\\n\\\\.', '\\\\N', ' ')[pmod(n, 5)]), pmod(r, 40))
      char(25): string(s)
      varchar(20): string(s)
      json: concat('{"a":  ', s, '}')
      jsonb: concat('{"é":  ', s, '}')
      mood: if(r > 0, 'ok', 'so so')
      date: date_from_unix_date(int(s % 2000000))
      timestamptz: timestamp_micros(s % 200000000000000000)
      timestamptz(1): timestamp_micros(s % 200000000000000000)
      timestamp: timestamp_micros(s % 200000000000000000)
      timestamp: timestamp_seconds(1635638400 + n * 30)
      timestamp: timestamp_ntz'2021-03-28 01:00:00.000001' + make_dt_interval(0, 0, n, 0)"""
          .lines()
          .map(line -> line.split(": ", 2))
          .toList();

  @Property(tries = 3, seed = "5")
  void storesWhatTextWould(@ForAll int seed) throws SQLException {
    Dataset<Row> rows =
        spark()
            .range(500)
            .selectExpr("int(id) AS n", "xxhash64(id, " + seed + ") AS r")
            .selectExpr("*", "shiftright(r, pmod(n, 64)) AS s");
    for (int i = 0; i < COLUMNS.size(); i++) {
      rows =
          rows.selectExpr(
              "*", "if(pmod(r + %d, 11) = 0, NULL, %s) AS c%1$d".formatted(i, COLUMNS.get(i)[1]));
    }
    rows = rows.drop("r", "s");
    try (Schema own = new Schema()) {
      own.run(
          "CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE DOMAIN money_amount AS numeric(6,1)",
          IntStream.range(0, COLUMNS.size())
              .mapToObj(i -> "c" + i + " " + COLUMNS.get(i)[0])
              .collect(
                  joining(
                      ", ",
                      "CREATE TABLE t (n int, id uuid, how text DEFAULT current_query(), ",
                      ")")));
      insert(own, rows);
      // A uuid is parsed by the server, so the whole row goes as text.
      insert(own, rows.selectExpr("*", "string(NULL) AS id"));
      // Arrays take each column in binary if they can, whichever protocol the user asks for.
      insert(
          own, rows.selectExpr("*", "uuid() AS id"), "onConflict=ignore", "preferQueryMode=simple");
      String stored =
          IntStream.range(0, COLUMNS.size())
              .mapToObj(i -> "c" + i)
              .collect(joining(", ", "SELECT (", ")::text FROM t WHERE how LIKE '%s' ORDER BY n"));
      assertThat(own.column(stored.formatted("%(FORMAT binary)")))
          .hasSize(500)
          .containsExactlyElementsOf(own.column(stored.formatted("%STDIN")))
          .containsExactlyElementsOf(own.column(stored.formatted("%unnest%")));
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          date         | date_from_unix_date(-2147472691)       | out of range
          date         | date_from_unix_date(-2147472692)       | out of range
          date         | date_from_unix_date(2147483647)        | date out of range
          timestamptz  | timestamp_micros(-9222425352054775808) | out of range
          timestamp    | timestamp_micros(-9223372036854775807) | out of range
          numeric(3,1) | 100.0                                  | numeric field overflow
          varchar(2)   | 'abc'                                  | value too long
          text         | string(X'6100')                        | column "v" holds a NUL character
          text         | string(X'61FF')                        | column "v" holds bytes that are not UTF-8
          jsonb        | '{'                                    | invalid input syntax for type json""")
  void whatAColumnCannotHoldIsRefused(String type, String value, String error) {
    db.run("CREATE TABLE t (v " + type + ")");
    Dataset<Row> row = spark().sql("SELECT " + value + " AS v");
    assertThat(failure(() -> insert(db, row))).contains(error).containsPattern("column \"?v");
    assertThat(failure(() -> insert(db, row, "onConflict=ignore")))
        .contains(error)
        .containsPattern("column \"?v");
    assertThat(db.number("SELECT count(*) FROM t")).isZero();
  }

  @Test
  void aColumnThatChangesItsTypeTakesNoBytesOfTheOldOne() {
    db.run("CREATE TABLE t (v int)", "CREATE TABLE busy AS SELECT true AS busy");
    CompletableFuture<String> error =
        CompletableFuture.supplyAsync(
            () ->
                failure(
                    () -> insert(db, spark().sql("SELECT 1 AS v"), "throttleQuery=TABLE busy")));
    await(
        "the task waits",
        () -> db.backends("application_name LIKE '% write " + db.name() + "%'") > 0);
    db.run("ALTER TABLE t ALTER v TYPE float4", "UPDATE busy SET busy = false");
    assertThat(error.join()).contains("a column's type has changed since the write began");
    assertThat(db.number("SELECT count(*) FROM t")).isZero();
  }

  /**
   * The client cannot turn INFO off, so that batch times out, and is halved until its messages fit
   * the socket.
   */
  @ParameterizedTest
  @CsvSource({"NOTICE", "INFO"})
  @Timeout(120)
  void aFunctionsMessagesDoNotBlockTheCopy(String level) {
    db.run(
        "CREATE FUNCTION tell(v text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE "
            + level
            + " '%', repeat(v, 2); RETURN true; END $$",
        "CREATE TABLE t (v text CHECK (tell(v)))");
    insert(
        db,
        spark().sql("SELECT repeat(md5(string(id)), 3000) AS v FROM range(40)"),
        "numPartitions=1",
        "statementTimeout=1s",
        "sendBufferSize=16384",
        "receiveBufferSize=65536");
    assertThat(db.column("SELECT count(*) || ' ' || count(DISTINCT v) FROM t"))
        .containsExactly("40 40");
  }

  @ParameterizedTest
  @CsvSource({
    "BEFORE INSERT ON t, false",
    "BEFORE INSERT ON leaf, false",
    "BEFORE UPDATE ON t, true",
    "AFTER INSERT ON t, true"
  })
  void aTriggerThatWouldRunWhileRowsAreSentRulesCopyOut(String when, boolean copied) {
    db.run(
        "CREATE TABLE t (v int, how text DEFAULT current_query()) PARTITION BY LIST (v)",
        "CREATE TABLE leaf PARTITION OF t DEFAULT",
        "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$",
        "CREATE TRIGGER pass " + when + " FOR EACH ROW EXECUTE FUNCTION pass()");
    insert(db, spark().sql("SELECT 1 AS v"));
    assertThat(db.column("SELECT (how LIKE 'COPY%')::text FROM t")).containsExactly("" + copied);
  }

  @Test
  void aRowsTextIsNotTakenForTheNameOfAColumn() {
    db.run("CREATE TABLE t (id uuid, v text CHECK (v = ''))");
    assertThat(
            failure(
                () -> insert(db, spark().sql("SELECT uuid() AS id, 'bad, line 3, column 7' AS v"))))
        .contains("violates check constraint")
        .doesNotContain("in column");
  }

  private static void insert(Schema schema, Dataset<Row> rows, String... options) {
    rows.write().format("eachbatch").options(schema.options(options)).mode("append").save();
  }
}
