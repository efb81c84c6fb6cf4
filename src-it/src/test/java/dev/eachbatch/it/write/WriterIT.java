package dev.eachbatch.it.write;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.CommitCutter;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.commons.lang3.ArrayUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class WriterIT extends InSchema {
  private void write(String query, String... options) {
    write(spark().sql(query), options);
  }

  private void write(Dataset<Row> rows, String... options) {
    rows.write().format("eachbatch").options(db.options(options)).mode("append").save();
  }

  private List<String> rows() {
    return db.column("SELECT t::text FROM t ORDER BY n");
  }

  private void people() {
    db.run(
        "CREATE TABLE t (n bigserial PRIMARY KEY, name varchar(5) NOT NULL, v int DEFAULT 7, id uuid UNIQUE)",
        "INSERT INTO t (name) VALUES ('a'), ('b')");
  }

  @Test
  void eachOperationWritesOnlyItsColumns() {
    people();
    write("SELECT 'c' AS NAME");
    write(
        "SELECT * FROM VALUES (1, 1), (NULL, 2), (5, 99), (5, NULL) AS x (v, n)",
        "operation= Update");
    write("SELECT * FROM VALUES (1, 'A'), (9, 'new') AS x (n, name)", "operation=upsert");
    write("SELECT 3 AS n, 30 AS v", "operation=upsert");
    assertThat(rows()).containsExactly("(1,A,1,)", "(2,b,,)", "(3,c,30,)", "(9,new,7,)");
    write("SELECT * FROM VALUES (2, 0), (2, 0), (9, 0), (77, 0) AS x (n, v)", "operation=delete");
    assertThat(rows()).containsExactly("(1,A,1,)", "(3,c,30,)");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "SELECT 'x' AS nam | operation=insert | column \"nam\" is not in",
        "SELECT 'x' AS name, 'y' AS NAME | operation=insert | is there twice",
        "SELECT 'x' AS name, true AS v | operation=insert | is boolean in the DataFrame",
        "SELECT 'too long' AS name | operation=insert | too long for type",
        "SELECT 1 AS n, 'a       b' AS name | operation=update | too long for type",
        "SELECT 'x' AS name, 3000000000 AS v | operation=insert | out of range",
        "SELECT 1.5 AS n, 1 AS v | operation=update | invalid input syntax",
        "SELECT concat('x', char(0)) AS name | operation=insert | a NUL character",
        "SELECT cast(x'ff' AS string) AS name | operation=insert | not UTF-8",
        "SELECT 1 AS v | operation=update | finds rows by (n)",
        "SELECT 1 AS n | operation=update | nothing to set",
        "SELECT 'a' AS name, 1 AS v | operation=update; matchKey=name | CREATE INDEX CONCURRENTLY",
        "SELECT 'a' AS name, 1 AS v | operation=upsert; matchKey=name | CREATE UNIQUE INDEX",
        "SELECT 'a' AS name, cast(NULL AS int) AS n | operation=upsert | NULL matches no row",
        "SELECT 1 AS n, explode(array(1, 2)) AS v | operation=update | the key 1 more than once",
        "SELECT explode(array(repeat('a', 32), repeat('A', 32))) AS id, 1 AS v | operation=update; matchKey=id; numPartitions=1 | more than once",
        "SELECT 5 AS n, 1 AS v | operation=update; onMissingRow=fail | no row has the key 5",
        "SELECT 5 AS n | operation=delete; onMissingRow=fail | no row has the key 5",
        "SELECT 1 AS n | operation=delete; where=v = 1 | cannot use where"
      })
  void badInputIsNamedAndChangesNothing(String query, String options, String expected) {
    people();
    assertThat(failure(() -> write(query, options.split(";", -1)))).contains(expected);
    assertThat(rows()).containsExactly("(1,a,7,)", "(2,b,7,)");
  }

  @Test
  void anyDuplicateIsTakenOnRequest() {
    people();
    write(
        "SELECT explode(array(repeat('a', 32), repeat('a', 32), repeat('A', 32))) AS id, 'u' AS name",
        "operation=upsert",
        "matchKey=ID",
        "onDuplicateKey=any");
    assertThat(db.number("SELECT count(*) FROM t WHERE name = 'u'")).isEqualTo(1);
  }

  @Test
  void everyTypeIsWrittenBackEqualAndUnchangedRowsAreNotTouched() {
    db.extension("citext");
    db.run(
        "CREATE TYPE mood AS ENUM ('ok', 'so \"so\"')",
        "CREATE TYPE pair AS (a int, b text)",
        "CREATE DOMAIN price AS numeric(6,2)");
    List<String> values =
        """
        bool: true
        int2: -32768
        int8: 9223372036854775807
        oid: 4294967295
        float4: 1.1
        float8: -0
        float8: NaN
        numeric(38,10): -1234567890123456789012345678.0123456789
        numeric: 1.5
        numeric: 0.12345678901234567890123
        price: 12.30
        text: a "b" \\ {c}, NULL é
        text: NULL
        char(4): ab
        "char": x
        bytea: \\x00ff5c
        bit(1): 1
        bit(4): 0110
        varbit: 101
        date: 0044-03-15 BC
        date: infinity
        timestamp: 2021-10-31 02:30:00.000001
        timestamptz: 20000-01-01 00:00+00
        timestamptz: -infinity
        time: 24:00
        timetz: 12:00:00.5+02
        interval: 1 mon -2 days 03:00
        money: 12.34
        uuid: a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11
        json: {"a":  1, "a": 2}
        jsonb: {"a": [1.10, null]}
        inet: 10.0.0.1/8
        point: (1,2)
        int4range: [1,5)
        mood: so "so"
        pair: (1,"x y")
        extensions.citext: MiXed
        int4[][]: {{1,NULL},{3,4}}
        int8[]: {}
        text[]: {"a,b",NULL,"NULL","\\\\\\""}
        char(3)[]: {a}
        mood[]: {ok}
        box[]: {(1,1),(0,0);(2,2),(1,1)}
        bytea[]: {"\\\\x01"}
        numeric(5,2)[]: {1.50}
        timestamptz[]: {"2020-01-01 00:00+00"}
        jsonb[]: {"{\\"a\\": 1}"}"""
            .lines()
            .toList();
    String columns =
        IntStream.range(0, values.size())
            .mapToObj(i -> "c" + i + " " + values.get(i).split(": ", 2)[0])
            .collect(joining(", ", " (n int PRIMARY KEY, ", ")"));
    db.run(
        "CREATE TABLE t" + columns,
        values.stream()
            .map(line -> "$$" + line.split(": ", 2)[1] + "$$")
            .collect(joining(", ", "INSERT INTO t VALUES (1, ", ")")),
        "INSERT INTO t VALUES (2)",
        "CREATE TABLE copy" + columns);
    List<String> versions = db.column("SELECT xmin || ' ' || xmax FROM t ORDER BY n");
    for (String ntz : List.of("preferTimestampNTZ=false", "preferTimestampNTZ=true")) {
      write(db.read(ntz), "operation=update");
      write(db.read(ntz), "operation=upsert");
      assertThat(db.column("SELECT xmin || ' ' || xmax FROM t ORDER BY n")).isEqualTo(versions);
      db.run("TRUNCATE copy");
      write(db.read(ntz), "dbtable=copy");
      assertThat(lines(db.read("dbtable=copy").orderBy("n"))).isEqualTo(lines(db.read()));
    }
    write(
        db.read().where("n = 1").selectExpr("n", "c9", "c20", "lower(c36) AS c36"),
        "operation=update");
    assertThat(db.column("SELECT concat_ws(' ', c9, c20, c36) FROM t WHERE n = 1"))
        .containsExactly("0.12345678901234567890123 infinity mixed");
  }

  @Test
  void aLostCommitInsertsNothingTwice() throws IOException {
    db.run("CREATE TABLE t (n bigint)");
    try (CommitCutter proxy = new CommitCutter(db, "FROM STDIN")) {
      write("SELECT id AS n FROM range(1, 1001)", proxy.option(), "batchRows=50");
      assertThat(proxy.cuts()).isGreaterThan(4);
    }
    assertEachOnce(db.read(), 1000);
  }

  @Test
  void batchesAreShortOrderedThrottledAndHalved() {
    db.numbers(200);
    db.run(
        "CREATE TABLE busy AS SELECT true AS busy",
        "CREATE TABLE seen (place serial, n int, xid xid8 DEFAULT pg_current_xact_id())",
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.003); INSERT INTO seen (n) VALUES (NEW.n); RETURN NEW; END $$",
        "CREATE TRIGGER slow BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION slow()");
    Cost.reset(db);
    CompletableFuture<Void> run =
        CompletableFuture.runAsync(
            () ->
                write(
                    "SELECT 201 - id AS n, 1 AS v FROM range(1, 201)",
                    "operation=update",
                    "numPartitions=1",
                    "statementTimeout=300ms",
                    "throttleQuery=TABLE busy"));
    // The driver asks once, and a task that did not wait would write between its own questions.
    await(
        "the task has asked three times", () -> run.isDone() || Cost.calls(db, "TABLE busy") >= 4);
    assertThat(db.number("SELECT sum(v) FROM t")).isZero();
    db.run("UPDATE busy SET busy = false");
    run.join();
    assertThat(db.column("SELECT n FROM seen ORDER BY place"))
        .isEqualTo(db.column("SELECT generate_series(1, 200)"));
    assertThat(db.number("SELECT count(DISTINCT xid::text) FROM seen")).isGreaterThan(1);
  }

  @Test
  void aStreamUpsertsItsAggregates(@TempDir Path directory) throws Exception {
    db.numbers(100);
    db.run("CREATE TABLE totals (k int PRIMARY KEY, total bigint)");
    spark()
        .readStream()
        .format("eachbatch")
        .options(db.options("maxRowsPerTrigger=60"))
        .load()
        .selectExpr("n % 2 AS k")
        .groupBy("k")
        .count()
        .toDF("k", "total")
        .writeStream()
        .format("eachbatch")
        .options(db.options("dbtable=totals", "operation=upsert"))
        .outputMode("update")
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", directory.toString())
        .start()
        .awaitTermination();
    assertThat(db.column("SELECT totals::text FROM totals ORDER BY k"))
        .containsExactly("(0,50)", "(1,50)");
  }

  @ParameterizedTest
  @CsvSource({"update, 5", "upsert, 5", "delete, 0"})
  void aRowThatChangesMeanwhileIsStillWritten(String operation, long left) throws SQLException {
    db.numbers(5);
    writeBehind(
        "UPDATE t SET v = 99 WHERE n = 3",
        "SELECT id AS n, 1 AS v FROM range(1, 6)",
        "operation=" + operation);
    assertThat(db.column("SELECT v FROM t")).hasSize((int) left).allMatch("1"::equals);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "t | ANALYZE t",
        "v | CREATE VIEW v AS TABLE t",
        "r | CREATE TABLE r (LIKE t); CREATE RULE moved AS ON INSERT TO r DO INSTEAD INSERT INTO t VALUES (NEW.*)"
      })
  void awkwardTextIsInsertedAsItIsAlsoThroughViewsAndRules(String table, String setUp) {
    db.run("CREATE TABLE t (s text)", setUp);
    List<String> values = Arrays.asList("\\.", "\\N", "a\tb\r\nc\\", "", "NULL", "é𝄞", null);
    write(spark().createDataset(values, Encoders.STRING()).toDF("s"), "dbtable=" + table);
    assertThat(db.column("TABLE t")).containsExactlyInAnyOrderElementsOf(values);
  }

  @ParameterizedTest
  @CsvSource({
    "date, infinity",
    "timestamptz, -infinity",
    "timestamp, infinity",
    "timestamp, 2021-03-28 02:30",
    "numeric, 0.12345678901234567890123"
  })
  void aKeyThatReadingHasMovedStillFindsItsRow(String type, String value) {
    db.run(
        "CREATE TABLE t (n int, k %1$s, same %1$s, v int, PRIMARY KEY (n, k))".formatted(type),
        "INSERT INTO t VALUES (1, '%1$s', '%1$s', 0)".formatted(value));
    write(db.read().selectExpr("n", "k", "same", "1 AS v"), "operation=upsert");
    assertThat(db.column("SELECT k = '%s' AND same = k AND v = 1 FROM t".formatted(value)))
        .containsExactly("t");
    write(db.read(), "operation=delete", "onMissingRow=fail");
    assertThat(rows()).isEmpty();
  }

  @Test
  void anUpsertThatMeetsNobodyTakesOneStatement() {
    db.numbers(2);
    db.run("UPDATE t SET v = n");
    Cost.reset(db);

    write("SELECT int(id) AS n, 2 AS v FROM range(1, 4)", "operation=upsert");

    assertThat(Cost.calls(db, "FOR NO KEY UPDATE")).isZero();
    assertThat(rows()).containsExactly("(1,2)", "(2,2)", "(3,2)");
  }

  @Test
  void anUpsertThatWaitsForADeletionInserts() throws SQLException {
    db.numbers(1);
    writeBehind("DELETE FROM t", "SELECT 1 AS n, 5 AS v", "operation=upsert");
    assertThat(rows()).containsExactly("(1,5)");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", ", EXCLUDE (n WITH =)"})
  void anUpsertThatWaitsForAnInsertUpdates(String earlierIndex) throws SQLException {
    db.run(
        "CREATE TABLE t (n int, v int%s)".formatted(earlierIndex),
        "ALTER TABLE t ADD PRIMARY KEY (n)",
        "INSERT INTO t VALUES (1, 0)");
    writeBehind("INSERT INTO t VALUES (2, 0)", "SELECT 2 AS n, 5 AS v", "operation=upsert");
    assertThat(rows()).hasSize(2).contains("(2,5)");
  }

  @Test
  void theSignOfAZeroIsAChangeAndNaNIsNot() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v float8)",
        "INSERT INTO t VALUES (1, 0), (2, 0), (3, 'NaN'), (4, 0)");
    write("VALUES (1, -0D), (2, 0D), (3, double('NaN')) AS t (n, v)", "operation=update");
    assertThat(rows()).containsExactly("(1,-0)", "(2,0)", "(3,NaN)", "(4,0)");
    assertThat(db.column("SELECT n FROM t WHERE xmin <> (SELECT xmin FROM t WHERE n = 4)"))
        .containsExactly("1");
  }

  @Test
  void updateWhereSeesWhatTheHolderOfARowsLockHasDone() throws SQLException {
    db.numbers(1);
    db.run("UPDATE t SET v = 0", "CREATE TABLE frozen (n int)");
    writeBehind(
        "INSERT INTO frozen SELECT n FROM t FOR UPDATE",
        "SELECT 1 AS n, 5 AS v",
        "operation=upsert",
        "updateWhere=NOT EXISTS (SELECT FROM frozen WHERE frozen.n = old.n)");
    assertThat(rows()).containsExactly("(1,0)");
  }

  /**
   * Writes while another transaction has run a statement, which commits once the write waits for
   * it.
   */
  private void writeBehind(String statement, String query, String... options) throws SQLException {
    try (Connection application = db.connect()) {
      Schema.column(application, "BEGIN; " + statement);
      CompletableFuture<Void> run =
          CompletableFuture.runAsync(() -> write(query, ArrayUtils.add(options, "lockTimeout=0")));
      await("it waits for the row", () -> db.backends("wait_event_type = 'Lock'") > 0);
      Schema.column(application, "COMMIT");
      run.join();
    }
  }
}
