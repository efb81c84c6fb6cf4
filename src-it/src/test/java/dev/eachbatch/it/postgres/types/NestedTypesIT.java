package dev.eachbatch.it.postgres.types;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The types that customSchema and wideNumeric give a shape to. */
class NestedTypesIT extends InSchema {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "numeric(50,2) | 12.34 | scale | decimal(38,2) | 12.34",
        "numeric(65,30) | 0.0825 | ' Scale' | decimal(38,18) | 0.082500000000000000",
        "numeric(65,30) | 0.0825 | string | string | 0.082500000000000000000000000000",
        "numeric(50,2) | 12 | digits | decimal(38,0) | 12",
        "numeric | 1e-30 | string | string | 0.000000000000000000000000000001",
        "numeric(10,2) | 12.34 | string | decimal(10,2) | 12.34",
        "numeric(50,2)[] | {12.34} | scale | array<decimal(38,2)> | [12.34]"
      })
  void aWideNumeric(String type, String value, String wide, String sparkType, String expected) {
    db.run("CREATE TABLE t AS SELECT '%s'::%s AS x".formatted(value, type));
    Dataset<Row> rows = db.read("wideNumeric=" + wide);
    assertThat(rows.schema().fields()[0].dataType().catalogString()).isEqualTo(sparkType);
    assertThat(lines(rows)).containsExactly(expected);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "numeric(50,2) | 1e40 | digits",
        "numeric(65,30) | 123456789012345678901.1234567890123456789 | scale"
      })
  void aDigitThatWouldBeLostNamesTheOption(String type, String value, String wide) {
    db.run("CREATE TABLE t AS SELECT '%s'::%s AS x".formatted(value, type));
    assertThat(failure(db.read("wideNumeric=" + wide)::collectAsList))
        .contains("\"x\"", "wideNumeric");
  }

  @Test
  void aCompositeIsAStruct() {
    db.run(
        """
        CREATE TYPE place AS (gone int, "Zip" int, city text);
        ALTER TYPE place DROP ATTRIBUTE gone;
        CREATE TYPE person AS (home place, born date, tags text[]);
        CREATE TABLE t (n int PRIMARY KEY, p person, places place[]);
        INSERT INTO t VALUES
          (1, ROW(ROW(7, 'a,"b'), '2020-01-02', '{x,NULL}'), ARRAY[ROW(1, 'a')::place, NULL]),
          (2, ROW(NULL, NULL, NULL), '{}'),
          (3, NULL, NULL)""");
    Dataset<Row> rows =
        db.read(
            "customSchema=p STRUCT<tags: ARRAY<STRING>, home: STRUCT<city: STRING, zip: BIGINT>, born: DATE>, places ARRAY<STRUCT<zip: INT>>");
    assertThat(lines(rows))
        .containsExactly(
            "1 | {[x, null], {a,\"b, 7}, 2020-01-02} | [{1}, null]",
            "2 | {null, null, null} | []", "3 | null | null");
    assertThat(numbers(rows.where("p IS NULL"))).containsExactly(3L);
    assertThat(numbers(rows.where("p IS NOT NULL"))).containsExactly(1L, 2L);
    assertThat(lines(rows.where("p.home.zip = 7").select("p.born"))).containsExactly("2020-01-02");
    assertThat(failure(() -> db.read("customSchema=p STRUCT<age: INT>")))
        .contains("a field \"age\"", "home, born, tags");
  }

  @Test
  void anHstoreIsAMap() {
    db.extension("hstore");
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, h extensions.hstore); INSERT INTO t VALUES (1, 'a=>1, \"é =>\"=>NULL'), (2, ''), (3, NULL)");
    Dataset<Row> rows = db.read("customSchema=h MAP<STRING,STRING>");
    assertThat(lines(rows)).containsExactly("1 | {a -> 1, é => -> null}", "2 | {}", "3 | null");
    assertThat(numbers(rows.where("h['a'] = '1'"))).containsExactly(1L);
  }

  @Test
  void aVectorIsItsFloats() {
    boolean installed =
        db.number("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'") == 1;
    assumeTrue(installed || Boolean.getBoolean("pgvector"), "needs pgvector, as .ci/run gives it");
    db.extension("vector");
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v extensions.vector, h extensions.halfvec(2)); INSERT INTO t VALUES (1, '[0.1,-3e38,1e-30]', '[0.5,2]'), (2, NULL, NULL)");
    List<Row> rows = db.read("customSchema=v ARRAY<FLOAT>, h ARRAY<DOUBLE>").collectAsList();
    assertThat(rows.get(0).getList(1)).containsExactly(0.1f, -3e38f, 1e-30f);
    assertThat(rows.get(0).getList(2)).containsExactly(0.5, 2.0);
    assertThat(rows.get(1).isNullAt(1)).isTrue();
    assertThat(lines(db.read().select("h"))).containsExactly("[0.5,2]", "null");
    db.read("customSchema=v ARRAY<FLOAT>, h ARRAY<DOUBLE>")
        .write()
        .format("eachbatch")
        .options(db.options())
        .mode("overwrite")
        .save();
    assertThat(db.column("SELECT concat(v, h) FROM t ORDER BY n"))
        .containsExactly("[0.1,-3e+38,1e-30][0.5,2]", "");
  }
}
