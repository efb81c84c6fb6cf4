package dev.eachbatch.it.write;

import static dev.eachbatch.it.copy.Exports.rows;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Writes to the kinds of tables and values that applications have. */
class OrdinaryWritesIT extends InWrite {
  @Test
  void anInsertKeepsItsOrderAndItsLimitOnConnections() {
    db.run("CREATE TABLE t (n int PRIMARY KEY, up int REFERENCES t, place serial)");
    save(
        "append",
        "SELECT 500 - id AS n, nullif(501 - id, 501) AS up FROM range(0, 500, 1, 5)",
        "batchRows=50",
        "numPartitions=1");
    assertThat(db.number("SELECT count(*) FROM t WHERE n + place = 501")).isEqualTo(500);

    db.run("CREATE TABLE spans (n int, place serial)");
    db.read("dbtable=spans", "numPartitions=1", "batchRows=2", "batchPause=5ms")
        .createOrReplaceTempView("spans");
    spark().sql("INSERT INTO spans (n) SELECT id FROM range(0, 60, 1, 3)");
    assertThat(db.column("SELECT max(place) - min(place) + 1 FROM spans GROUP BY n / 20"))
        .containsExactly("20", "20", "20");
  }

  @Test
  void anInsertDoesNotMeetItsOwnRows() {
    db.run("CREATE TABLE t (n int PRIMARY KEY)", "INSERT INTO t SELECT generate_series(1, 100)");
    save(
        "append",
        db.read("batchRows=10", "numPartitions=1").selectExpr("n + 100 AS n"),
        "batchRows=10");
    assertEachOnce(db.read(), 200);
    Dataset<Row> more =
        db.read("batchRows=10", "numPartitions=1").where("n <= 300").selectExpr("n + 200 AS n");
    save("append", spark().createDataFrame(more.rdd(), more.schema()), "batchRows=10");
    assertEachOnce(db.read(), 400);
  }

  @Test
  void aFailureNamesTheRowStopsTheOtherTasksAndCountsWhatStays() {
    db.run("CREATE TABLE t (n int PRIMARY KEY, name varchar(3))");
    String rows = "SELECT id AS n, if(id = 25, 'too long', 'ok') AS name FROM range(0, 2000, 1, 2)";
    String message = failure(() -> save("append", rows, "batchRows=10", "batchPause=20ms"));
    long stayed = db.number("SELECT count(*) FROM t");
    assertThat(stayed).isBetween(25L, 900L);
    assertThat(message)
        .contains("at the row with key 25", "in column name")
        .endsWith(
            "so "
                + stayed
                + " of its rows stay written. With atomic=true, a write is all or nothing.");
    assertThat(failure(() -> save("append", rows, "operation=upsert")))
        .contains("at the row with key 25, in column name: value too long");
  }

  @ParameterizedTest
  @ValueSource(strings = {"atomic=false", "atomic=true"})
  void generatedColumnsComeBack(String atomic) {
    db.run(
        "CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY PRIMARY KEY DEFERRABLE, v int, twice int GENERATED ALWAYS AS (2 * v) STORED, other int GENERATED ALWAYS AS IDENTITY)",
        "INSERT INTO t (v) VALUES (1)");
    save("append", db.read().selectExpr("n + 1 AS n", "v", "twice", "other"), atomic);
    save(
        "append",
        db.read().selectExpr("n + 1 AS n", "5 AS v", "twice", "other"),
        atomic,
        "operation=upsert");
    assertThat(rows("t")).containsExactly("(1,1,2,1)", "(2,5,10,1)", "(3,5,10,1)");
  }

  @ParameterizedTest
  @ValueSource(strings = {"atomic=false", "atomic=true"})
  void conditionsChooseTheRows(String atomic) {
    db.run(
        """
        CREATE TABLE t (n serial PRIMARY KEY, mail text, at int, doc jsonb DEFAULT '{}', gone boolean);
        CREATE UNIQUE INDEX ON t (mail) WHERE gone IS NULL;
        INSERT INTO t (mail, at, gone) VALUES ('a', 5, true), ('a', 5, NULL), ('b', 5, NULL)""");
    String rows = "VALUES ('a', 6), ('b', 4), ('c', 1) AS v (mail, at)";
    assertThat(failure(() -> save("append", rows, atomic, "operation=upsert", "matchKey=mail")))
        .contains("Set indexWhere to its condition: (gone IS NULL)");
    assertThat(
            failure(
                () ->
                    save(
                        "append",
                        rows,
                        atomic,
                        "operation=update",
                        "matchKey=mail",
                        "indexWhere=gone")))
        .contains("No index of");
    save(
        "append",
        rows,
        atomic,
        "operation=upsert",
        "matchKey=mail",
        "indexWhere=gone IS NULL",
        "updateWhere=new.at > old.at AND NOT old.doc ? 'pinned'");
    save(
        "append",
        "VALUES ('c', 9), (concat('d', char(0)), 9) AS v (mail, at)",
        atomic,
        "onConflict=Ignore",
        "onNul=strip");
    assertThat(db.column("SELECT mail || at FROM t ORDER BY n"))
        .containsExactly("a5", "a6", "b5", "c1", "d9");
  }

  @Test
  void structsMapsAndIntervalsAreWritten() {
    db.extension("hstore");
    db.run(
        "CREATE TYPE pair AS (a int, b text, c date)",
        "CREATE TABLE t (pair pair, pairs pair[], doc jsonb, tags extensions.hstore, span interval, months interval)");
    boolean intervals = !spark().version().startsWith("3.");
    save(
        "append",
        """
        SELECT named_struct('B', 'x"\\\\,)', 'a', 1) AS pair, array(named_struct('a', 2)) AS pairs,
          named_struct('m', map(1, array(1.5D, double('NaN'), NULL)), 'at', TIMESTAMP'2026-01-02 03:04:05', 's', 'q"') AS doc,
          map('k"', 'v', 'none', NULL) AS tags"""
            + (intervals
                ? ", INTERVAL '-1 02:03:04.5' DAY TO SECOND AS span, INTERVAL 14 MONTH AS months"
                : ""));
    assertThat(
            db.column(
                "SELECT concat_ws(' | ', to_json(pair), pairs, doc, tags, span, months) FROM t"))
        .containsExactly(
            """
        {"a":1,"b":"x\\"\\\\,)","c":null} | {"(2,,)"} | {"m": {"1": [1.5, "NaN", null]}, "s": "q\\"", "at": "2026-01-02T03:04:05+00:00"} \
        | "k\\""=>"v", "none"=>NULL"""
                + (intervals ? " | -1 days -02:03:04.5 | 1 year 2 mons" : ""));
  }
}
