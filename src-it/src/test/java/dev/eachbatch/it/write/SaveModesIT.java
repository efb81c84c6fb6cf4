package dev.eachbatch.it.write;

import static dev.eachbatch.it.copy.Exports.rows;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.it.fixture.Schema;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SaveModesIT extends InWrite {
  private static final String TYPES =
      """
      SELECT id, 1Y AS tiny, 2S AS small, 3 AS `Mixed Case`, nullif(1.5F, id) AS f, -0.25D AS d, 12.340BD AS price, 'é\\t' AS name, 'ab' AS code, true AS flag,
        X'00FF' AS bytes, DATE'2026-01-02' AS day, TIMESTAMP'2026-03-29 01:30:00.123456' AS at, TIMESTAMP_NTZ'2026-01-02 03:04:05' AS local,
        array(1, NULL) AS numbers, array('a', 'b"') AS words FROM range(3)""";

  private List<String> layout(String table) {
    return db.column(
        """
        SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, reloptions, obj_description(c.oid, 'pg_class'))
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid = '%s'::regclass AND attnum > 0 ORDER BY attnum"""
            .formatted(table));
  }

  @ParameterizedTest
  @ValueSource(strings = {"errorifexists", "ignore", "append", "overwrite"})
  void eachModeGivesTheTableThatJdbcDoes(String mode) {
    Map<String, Throwable> errors = new HashMap<>();
    for (String format : List.of("jdbc", "eachbatch")) {
      Map<String, String> options =
          db.options(
              "dbtable=by_" + format,
              "createTableColumnTypes=code VARCHAR(3), price DECIMAL(9,4)",
              "createTableOptions=WITH (fillfactor = 80)",
              "tableComment=copied",
              "preferTimestampNTZ=false");
      spark()
          .sql(TYPES)
          .write()
          .partitionBy("day")
          .format(format)
          .options(options)
          .mode(mode)
          .save();
      errors.put(
          format,
          catchThrowable(
              () ->
                  spark()
                      .sql(TYPES)
                      .limit(2)
                      .write()
                      .format(format)
                      .options(options)
                      .mode(mode)
                      .save()));
    }
    assertThat(layout("by_eachbatch")).isEqualTo(layout("by_jdbc"));
    assertThat(rows("by_eachbatch")).isNotEmpty().isEqualTo(rows("by_jdbc"));
    assertThat(errors.get("eachbatch") == null)
        .as("" + errors)
        .isEqualTo(errors.get("jdbc") == null);
    assertThat(tables()).containsExactly("by_eachbatch", "by_jdbc");
  }

  @Test
  void convertsAsJdbcDoes() {
    String values =
        """
        SELECT DATE'2026-07-01' AS a, TIMESTAMP'2026-07-01 23:30:00' AS b, TIMESTAMP_NTZ'2026-07-01 12:00:00' AS c, 2.5D AS d, 2.5BD AS e,
          true AS f, DATE'2026-07-01' AS g, 1.0D AS h, 7 AS i""";
    db.run(
        "CREATE TABLE t (a timestamptz, b date, c timestamptz, d int, e int, f text, g text, h text, i char(2))",
        "CREATE TABLE by_jdbc (LIKE t)");
    spark()
        .sql(values)
        .write()
        .format("jdbc")
        .options(db.options("dbtable=by_jdbc"))
        .mode("append")
        .save();
    save("append", values, "preferTimestampNTZ=false");
    save("append", values, "preferTimestampNTZ=false", "atomic=true");
    // pgjdbc would add the JVM's offset to a date's text.
    db.run("UPDATE by_jdbc SET g = left(g, 10)");
    assertThat(rows("t")).hasSize(2).containsOnly(rows("by_jdbc").get(0));
  }

  @Test
  void aNewTableAppearsWholeWithItsKeyOrNotAtAll() {
    assertThat(failure(() -> save("append", "SELECT id % 2 AS n FROM range(3)", "primaryKey=N")))
        .startsWith("Cannot create " + db.name() + ".t: could not create unique index \"t_pkey\"");
    assertThat(
            failure(() -> save("append", "SELECT 'long' AS s", "createTableColumnTypes=s CHAR(1)")))
        .startsWith("Cannot write to " + db.name() + ".t,")
        .endsWith("Nothing was written.");
    assertThat(failure(() -> save("append", "SELECT 1 AS n", "primaryKey=m")))
        .startsWith("primaryKey column \"m\" is not in");
    assertThat(tables()).isEmpty();
    save("errorifexists", "SELECT id AS n FROM range(3)", "primaryKey=n");
    assertThat(db.column("SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass"))
        .contains("t_pkey")
        .noneMatch(name -> name.contains("staging"));
    save("append", "SELECT 1 AS n, 2 AS v", "dbtable=\"U\"", "operation=upsert", "matchKey=n");
    assertThat(rows("\"U\"")).containsExactly("(1,2)");
    save("append", "SELECT 1 AS `" + "é".repeat(40) + "`", "dbtable=cut");
    assertThat(rows("cut")).containsExactly("(1)");
  }

  @Test
  void anAppendJoinsATableThatWasCreatedMeanwhile() throws Exception {
    CompletableFuture<Void> append;
    try (Connection other = db.connect()) {
      Schema.column(other, "BEGIN; CREATE TABLE t AS SELECT 1 AS n");
      append =
          CompletableFuture.runAsync(() -> save("append", "SELECT 2 AS n", "lockTimeout=50ms"));
      Schema.await("the rename waits", () -> db.backends("wait_event_type = 'Lock'") > 0);
      Schema.column(other, "COMMIT");
    }
    append.get();
    assertThat(rows("t")).containsExactly("(1)", "(2)");
    assertThat(tables()).containsExactly("t");
  }

  @Test
  void anOverwriteKeepsTheTableAndAnOlderReaderKeepsItsRows() throws SQLException {
    db.numbers(3);
    db.run(
        "CREATE VIEW shown AS TABLE t",
        "CREATE TABLE child (n int REFERENCES t)",
        "INSERT INTO child VALUES (2)");
    try (Connection reader = db.connect()) {
      Schema.column(reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t");
      save("overwrite", db.read().where("n > 1").selectExpr("n", "n * 10 AS v"));
      assertThat(Schema.column(reader, "SELECT sum(n) FROM t")).containsExactly("6");
    }
    assertThat(rows("shown")).containsExactly("(2,20)", "(3,30)");
    assertThat(failure(() -> save("overwrite", "SELECT 9 AS n")))
        .contains("which is unchanged", "violates foreign key");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS n", "truncate=true")))
        .contains("set cascadeTruncate=true");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS other", "overwriteSchema=true")))
        .contains("Drop those first");
    assertThat(failure(() -> save("error", "SELECT 2 AS n", "operation=delete")))
        .endsWith("Set the save mode to append.");

    db.run("CREATE TABLE dependent (n int REFERENCES t ON DELETE CASCADE)");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS n")))
        .contains("would change those of " + db.name() + ".dependent");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS n", "dbtable=shown")))
        .contains("Overwrite the table behind it");
    db.run("CREATE TABLE heir () INHERITS (child)");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS n", "dbtable=child")))
        .contains("would keep their rows");
    db.run("DROP TABLE heir");
    save("overwrite", "SELECT 9 AS n", "truncate=true", "cascadeTruncate=true");
    assertThat(rows("shown")).containsExactly("(9,0)");
    assertThat(rows("child")).isEmpty();
    assertThat(tables()).containsExactly("child", "dependent", "t");
  }

  @Test
  void anOverwriteLeavesNoOldRowThatItsRoleCanSee() {
    db.numbers(3);
    String login = db.role("secret");
    db.run(
        """
        GRANT ALL ON SCHEMA %1$s TO %1$s_reader; GRANT ALL ON t TO %1$s_reader;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (n > 1);
        CREATE POLICY kept ON t AS RESTRICTIVE FOR DELETE USING (n <> 2)"""
            .formatted(db.name()));
    assertThat(failure(() -> save("overwrite", "SELECT 9 AS n", login)))
        .contains("rows that it may not delete");
    db.run("DROP POLICY kept ON t");
    save("overwrite", "SELECT 9 AS n", login);
    assertThat(rows("t")).containsExactly("(1,0)", "(9,0)");
  }

  @Test
  void anOverwriteNeitherKeepsOldRowsNorLosesAPartition() {
    db.run(
        """
   CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1);
   CREATE FUNCTION spare() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
   CREATE TRIGGER spare BEFORE DELETE ON part FOR EACH ROW EXECUTE FUNCTION spare()""");
    assertThat(failure(() -> save("overwrite", "SELECT 2 AS n")))
        .contains("a trigger or a rule keeps its rows");
    assertThat(
            failure(
                () -> save("overwrite", "SELECT 2 AS m", "dbtable=part", "overwriteSchema=true")))
        .contains("is a part of another table");
    assertThat(rows("t")).containsExactly("(1)");
  }

  @Test
  void otherColumnsNeedOverwriteSchema() {
    db.numbers(1);
    assertThat(failure(() -> save("overwrite", "SELECT 'x' AS name")))
        .endsWith("To replace the table, set overwriteSchema=true.");
    long oid = db.number("SELECT 't'::regclass::oid");
    save("overwrite", "SELECT 5 AS v, 4 AS n", "overwriteSchema=true");
    assertThat(db.number("SELECT 't'::regclass::oid")).isEqualTo(oid);
    db.run("CREATE VIEW shown AS TABLE t");
    assertThat(failure(() -> save("overwrite", "SELECT 'x' AS name", "overwriteSchema=true")))
        .contains("other objects depend on it");
    db.run("DROP VIEW shown");
    assertThat(
            failure(
                () ->
                    save(
                        "overwrite",
                        "SELECT 4 AS n",
                        "overwriteSchema=true",
                        "operation=delete",
                        "primaryKey=n",
                        "onDuplicateKey=any")))
        .contains("cannot have operation=delete");
    save("overwrite", "SELECT 'x' AS name", "overwriteSchema=true");
    assertThat(rows("t")).containsExactly("(x)");
    assertThat(tables()).containsExactly("t");
  }

  @Test
  void aTableIsKeptIfOnlyTheWayToReadItsColumnsDiffers() {
    db.run("CREATE TABLE t (at timestamp, x numeric); INSERT INTO t VALUES (now(), 1 / 3.0)");
    long oid = db.number("SELECT 't'::regclass::oid");
    save(
        "overwrite",
        "SELECT TIMESTAMP'2026-01-01 12:00' AS at, CAST(1.5 AS DECIMAL(38,18)) AS x",
        "overwriteSchema=true");
    assertThat(db.column("SELECT concat_ws(' ', tableoid, at, x) FROM t"))
        .containsExactly(oid + " 2026-01-01 12:00:00 1.5");
  }
}
