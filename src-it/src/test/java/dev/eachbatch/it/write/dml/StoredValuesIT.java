package dev.eachbatch.it.write.dml;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.apache.commons.lang3.reflect.MethodUtils.invokeMethod;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.catalog.InCatalog;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** SQL statements store what they were told to, or nothing. */
class StoredValuesIT extends InCatalog {
  private static final String ODD =
      "CREATE TABLE t (n int PRIMARY KEY, d date, ts timestamp, tz timestamptz, at timetz, x numeric, ds date[]);"
          + "INSERT INTO t VALUES (1, 'infinity', '2024-03-31 02:30', '-infinity', '12:00+05:45', 1 / 3.0, '{-infinity}'), (2, '9999-12-31', 'infinity', NULL, '00:00-11', 1e-20, '{}')";

  /**
   * An UPDATE stores what PostgreSQL would for the same statement, or is refused with the given
   * words.
   */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '~',
      value = {
        "m = a * r | would round",
        "m = a * 1.5 + small - 1 |",
        "m = small * small |",
        "m = a / 8 |",
        "m = a / 3 | a quotient",
        "m = round(a / 3, 4) |",
        "m = CAST(a AS DECIMAL(18,8)) * CAST(r AS DECIMAL(18,12)) | would round",
        "m = CAST(a AS DECIMAL(18,8)) * CAST(r AS DECIMAL(18,9)) |",
        "m = tiny | would round",
        "tiny = tiny + 1 | would round",
        "m = CASE WHEN n = 1 THEN tiny ELSE a END | would round",
        "m = 0.00000000000000000001 | would round",
        "m = 1e-20 | would round",
        "tiny = 0 |",
        "cents = cents * 1.19 / 3 |",
        "cents = a * r | would round",
        "cents = small * 0.0825 |",
        "cents = price * rate |",
        "cents = price / small | a quotient",
        "cents = cents / 7 |",
        "f = a * r | would round",
      })
  void arithmeticIsExactOrRefused(String assignment, String refusal) {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, a numeric, r numeric, small numeric, tiny numeric, m numeric, cents numeric(12,2), price numeric, rate numeric, f float8)",
        "INSERT INTO t VALUES (1, 1234.56789012, 0.000123456789, 2.5, 1e-20, 0, 10.01, 19.99, 0.0825)",
        "CREATE TABLE twin AS TABLE t");
    String statement = "UPDATE plain.$.t SET " + assignment;
    if (refusal == null) {
      sql(statement);
      db.run("UPDATE twin SET " + assignment);
    } else {
      assertThat(failure(() -> sql(statement))).contains(refusal, "backfill");
    }
    assertThat(db.column("TABLE t EXCEPT TABLE twin")).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "UPDATE plain.$.t SET d = DATE'9999-12-31' WHERE n = 1",
        "MERGE INTO plain.$.t USING (VALUES (1, DATE'9999-12-31') AS v (id, day)) ON n = id WHEN MATCHED THEN UPDATE SET d = day",
        "MERGE INTO plain.$.t USING (SELECT * FROM range(3)) ON n = id WHEN MATCHED AND n = 1 THEN UPDATE SET d = DATE'9999-12-31' WHEN MATCHED THEN UPDATE SET n = n",
        "INSERT INTO plain.$.t WITH ('operation' = 'update') (n, d) VALUES (1, DATE'9999-12-31')"
      })
  void anAssignmentReplacesAnInfinity(String statement) {
    db.run(ODD);
    sql(statement);
    assertThat(db.column("SELECT concat_ws(' ', d, ts) FROM t ORDER BY n"))
        .containsExactly("9999-12-31 2024-03-31 02:30:00", "9999-12-31 infinity");
  }

  @Test
  void anInfinityIsCarriedToWhereverItIsStored() {
    db.run(ODD);
    List<String> before = rows("t");
    sql(
        "INSERT OVERWRITE plain.$.t SELECT * FROM plain.$.t",
        "CREATE TABLE pg.$.made AS SELECT n, d, at FROM plain.$.t");
    assertThat(rows("t")).isEqualTo(before);
    assertThat(db.column("SELECT concat_ws(' ', d, at AT TIME ZONE 'UTC') FROM made ORDER BY n"))
        .containsExactly("infinity 1970-01-01 06:15:00", "9999-12-31 1970-01-01 11:00:00");
    sql(
        "UPDATE plain.$.t SET tz = coalesce(tz, NULL), ds = if(n = 2, NULL, ds)",
        "INSERT INTO plain.$.t (n, d) SELECT a.n + 10, b.d FROM plain.$.t a JOIN plain.$.t b ON a.n = b.n + 1 UNION ALL SELECT n + 20, d FROM plain.$.t");
    assertThat(db.column("SELECT concat_ws(' ', n, d, isfinite(tz), ds) FROM t ORDER BY n"))
        .containsExactly(
            "1 infinity f {-infinity}",
            "2 9999-12-31",
            "12 infinity",
            "21 infinity",
            "22 9999-12-31");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "UPDATE plain.$.t SET d = date_add(d, -1)",
        "INSERT OVERWRITE plain.$.t SELECT * FROM plain.$.t WHERE dayofweek(d) > 0",
        "INSERT OVERWRITE plain.$.t SELECT * FROM kept",
        "REPLACE TABLE pg.$.t AS SELECT n, d FROM kept",
        "INSERT INTO plain.$.t WITH ('operation' = 'update') SELECT * FROM kept",
        "MERGE INTO plain.$.t USING (VALUES (DATE'9999-12-31'), (DATE'2000-01-01') AS v (day)) ON d = day WHEN MATCHED THEN DELETE"
      })
  void anInfinityThatCannotBeCarriedIsRefused(String statement) {
    db.run(ODD);
    List<String> before = rows("t");
    Dataset<Row> read = session.table("plain." + db.name() + ".t");
    session.createDataFrame(read.collectAsList(), read.schema()).createOrReplaceTempView("kept");
    assertThat(failure(() -> sql(statement))).contains("infinity", "STRING");
    assertThat(rows("t")).isEqualTo(before);
  }

  @ParameterizedTest
  @CsvSource({"plain, ''", "plain, PRIMARY KEY", "pg, PRIMARY KEY"})
  void aDeleteNeedsNoWhere(String catalog, String key) {
    db.run("CREATE TABLE t (n int " + key + "); INSERT INTO t VALUES (1), (2)");
    session.conf().set("spark.sql.catalog.pg.atomic", "true");
    sql("DELETE FROM " + catalog + ".$.t");
    assertThat(rows("t")).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "INSERT OVERWRITE plain.$.t SELECT * FROM plain.$.t UNION ALL SELECT * FROM plain.$.s",
        "MERGE INTO plain.$.t USING plain.$.s ON t.x = s.x WHEN MATCHED THEN DELETE",
        "UPDATE plain.$.t SET ts = coalesce(ts, TIMESTAMP'2000-01-01 00:00:00')",
        "MERGE INTO plain.$.t USING (VALUES (TIMESTAMP'2024-03-31 03:30:00'), (NULL) AS v (k)) ON ts = k WHEN MATCHED THEN DELETE"
      })
  void aValueThatSparkWouldChangeToMatchAnothersTypeIsRefused(String statement) {
    db.run(
        "CREATE TABLE t (x numeric, ts timestamp); INSERT INTO t VALUES (1e-20, '2024-03-31 02:30'), (0, NULL); CREATE TABLE s AS SELECT 0::numeric AS x, NULL::timestamp AS ts");
    session.conf().set("spark.sql.session.timeZone", "Europe/Berlin");
    List<String> before = rows("t");
    assertThat(failure(() -> sql(statement))).containsAnyOf("over 18 places", "Europe/Berlin skip");
    assertThat(rows("t")).isEqualTo(before);
  }

  @Test
  void aDeleteDoesNotTakeTheRowsThatItHasOrphaned() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, up int REFERENCES t ON DELETE SET NULL); INSERT INTO t SELECT g, CASE WHEN g > 150 THEN g - 150 END FROM generate_series(1, 600) g");
    sql("DELETE FROM plain.$.t WHERE up IS NULL");
    assertThat(rows("t")).hasSize(450);
  }

  @Test
  void aDeleteTakesRowsThatReferToEachOther() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, up int REFERENCES t); INSERT INTO t SELECT g, nullif(g - 1, 0) FROM generate_series(1, 300) g");
    sql("DELETE FROM plain.$.t WHERE n > 1");
    assertThat(rows("t")).hasSize(1);
  }

  @Test
  void aMergeMovesTheSequence() {
    db.run("CREATE TABLE t (n serial PRIMARY KEY, v int); INSERT INTO t (v) VALUES (1)");
    sql(
        "MERGE INTO plain.$.t USING (SELECT * FROM range(1, 8)) ON n = id WHEN MATCHED THEN UPDATE SET v = 2 WHEN NOT MATCHED THEN INSERT (n) VALUES (id)");
    assertThat(db.number("INSERT INTO t DEFAULT VALUES RETURNING n")).isEqualTo(8);
    sql("UPDATE plain.$.t SET n = n + 100 WHERE n = 2");
    assertThat(db.number("INSERT INTO t DEFAULT VALUES RETURNING n")).isEqualTo(103);
  }

  /** This test calls mergeInto by reflection, since Spark 3.5 has none to compile against. */
  @Test
  void aTypedNullIsNullAndAnOmittedColumnItsDefault() throws ReflectiveOperationException {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, a int DEFAULT 7, b int DEFAULT 8, c int[] DEFAULT '{9}', d int DEFAULT 9); INSERT INTO t VALUES (1, 1, 1, '{1}', 1)");
    Column typed =
        functions.lit(
            org.apache.spark.sql.catalyst.expressions.Literal.create(null, DataTypes.IntegerType));
    Object merge =
        invokeMethod(
            session.range(1, 3),
            "mergeInto",
            "plain." + db.name() + ".t",
            functions.expr("n = id"));
    merge =
        invokeMethod(
            invokeMethod(merge, "whenMatched"),
            "update",
            inScala(Map.of("a", typed, "b", functions.expr("DEFAULT"))));
    merge =
        invokeMethod(
            invokeMethod(merge, "whenNotMatched"),
            "insert",
            inScala(Map.of("n", functions.col("id"), "a", typed)));
    invokeMethod(merge, "merge");
    session.sql(
        "UPDATE plain." + db.name() + ".t SET d = :given WHERE n = 1", Map.of("given", typed));
    assertThat(db.column("SELECT t::text FROM t ORDER BY n"))
        .containsExactly("(1,,8,{1},)", "(2,,8,{9},9)");
  }

  private static Object inScala(Map<String, Column> columns) throws ReflectiveOperationException {
    Object map = scala.collection.immutable.Map$.MODULE$.empty();
    for (Map.Entry<String, Column> entry : columns.entrySet()) {
      map = invokeMethod(map, "updated", entry.getKey(), entry.getValue());
    }
    return map;
  }
}
