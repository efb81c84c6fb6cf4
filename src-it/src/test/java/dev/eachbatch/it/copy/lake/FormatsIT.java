package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Database;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests each operation that a sync needs of a table format, on Iceberg and on Delta. */
@ParameterizedClass
@EnumSource
class FormatsIT extends InLake {
  @Parameter Lake lake;

  @Test
  void createsMergesAndLeavesAlone() throws IOException {
    db.numbers(100);
    assertThat(lake.sync(db)).containsExactly("t WRITTEN 100 100 0");
    db.run(
        "UPDATE t SET v = 1 WHERE n < 4",
        "UPDATE t SET n = 200 WHERE n = 50",
        "DELETE FROM t WHERE n = 60",
        "INSERT INTO t VALUES (300)");
    assertThat(lake.sync(db)).containsExactly("t MERGED 100 5 2");
    lake.assertCopied(db, "t");
    List<String> files = lake.files(db);
    assertThat(lake.sync(db)).containsExactly("t UNCHANGED 100 0 0");
    assertThat(lake.files(db)).isEqualTo(files);
  }

  @Test
  void keepsEveryTypeUnderAnyName() {
    db.run(
        """
        CREATE TABLE "Odd.`t" ("the id" smallint PRIMARY KEY, "a.b" numeric, gone float4, c0 float8, "é`" date, at timestamp, zoned timestamptz,
          bytes bytea, list smallint[], doc jsonb, u uuid, clock time, flag boolean);
        INSERT INTO "Odd.`t" SELECT g, 1.5, 'NaN', '-0', '1500-02-28', '1582-10-10 01:02:03.456789', '0100-01-01 00:00+00', '\\x00ff', '{1,NULL}', '{"a": "${x}"}',
          gen_random_uuid(), '12:00', true FROM generate_series(1, 2) g;
        INSERT INTO "Odd.`t" VALUES (3)""");
    Database database =
        Lake.of(db).where("\"Odd.`t\"", "doc::text IS DISTINCT FROM E'\\\\''${env:HOME}é%'");
    assertThat(database.sync(lake.namespace(db)).tables().get(0).detail())
        .containsIgnoringCase("Its copy is " + lake.namespace(db) + ".Odd__t.");
    db.run("UPDATE \"Odd.`t\" SET c0 = 0 WHERE \"the id\" = 2");
    assertThat(Lake.summary(database.sync(lake.namespace(db))))
        .containsExactly("\"Odd.`t\" MERGED 3 1 0");
    assertThat(lines(lake.sql(db, "SELECT * FROM #.Odd__t ORDER BY 1")))
        .isEqualTo(
            lines(db.read("dbtable=\"Odd.`t\"", "preferTimestampNTZ=true").orderBy("the id")));
    assertThat(lake.verify(db)).containsExactly("\"Odd.`t\" EQUAL");
  }

  @Test
  void followsAddedAndWidenedColumns() {
    db.numbers(10);
    lake.sync(db);
    lake.sql(db, "ALTER TABLE #.t SET TBLPROPERTIES ('team' = 'data')");
    db.run(
        "ALTER TABLE t ADD \"seen at\" timestamp, ADD price numeric(4, 1)",
        "UPDATE t SET price = 1.5 WHERE n = 1");
    assertThat(lake.sync(db)).containsExactly("t MERGED 10 1 0");
    if (lake == Lake.DELTA) {
      lake.sql(db, "ALTER TABLE #.t CLUSTER BY (v)");
    }
    db.run(
        "ALTER TABLE t ALTER n TYPE bigint, ALTER price TYPE numeric(8, 3)",
        "INSERT INTO t VALUES (1e10, 0, NULL, 0.125)");
    assertThat(Lake.details(Lake.of(db).sync(lake.namespace(db))))
        .containsExactly("t RELOADED It was loaded again, since column \"n\" has a wider type.");
    lake.assertCopied(db, "t");
    assertThat(lines(lake.sql(db, "SHOW TBLPROPERTIES #.t ('team')")))
        .containsExactly("team | data");
  }

  @Test
  void noticesAChangeByOthersThatKeepsTheNumberOfRows() {
    db.numbers(3);
    lake.sync(db);
    lake.sql(db, "UPDATE #.t SET v = 9 WHERE n = 2");
    assertThat(Lake.details(Lake.of(db).sync(lake.namespace(db))).get(0))
        .contains("RELOADED", "something else has changed the copy");
    lake.assertCopied(db, "t");
    db.run("UPDATE t SET v = 1 WHERE n = 1");
    lake.sync(db);
    assumeTrue(lake == Lake.DELTA || !Lake.spark().version().startsWith("3."), "needs CALL");
    lake.sql(
        db,
        lake == Lake.DELTA
            ? "OPTIMIZE #.t"
            : "CALL lake.system.rewrite_data_files('#.t', options => map('rewrite-all', 'true'))");
    db.run("UPDATE t SET v = 1 WHERE n = 3");
    assertThat(lake.sync(db)).containsExactly("t MERGED 3 1 0");
  }

  @Test
  void refusesATableThatItDidNotMake() {
    db.numbers(1);
    lake.sql(db, "CREATE TABLE #.t (n INT, v INT) USING " + lake);
    assertThat(failure(() -> lake.sync(db)))
        .startsWith(lake.namespace(db) + ".t was not made by sync, so it is left alone.");
  }
}
