package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Database;
import dev.eachbatch.Report;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.sql.SQLException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** An export neither rounds a value nor fails on one. */
class ExactIT extends InSchema {
  @TempDir Path dir;

  private Report export(String... options) {
    return Exports.of(db, options).export(dir.toString());
  }

  @Test
  void aColumnTakesATypeThatHoldsItsValuesAndKeepsIt() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, bare numeric, price numeric(6,2), cells int[], clock timetz); INSERT INTO t VALUES (1, 1.5, 1.5, '{1}', '10:00+00')");
    assertThat(export().toString()).doesNotContain("Column");
    db.run("INSERT INTO t VALUES (2, 1 / 3.0)");
    assertThat(Exports.of(db).verify(dir.toString()))
        .matches(Report::ok)
        .matches(report -> !report.equal());
    assertThat(export().notes())
        .containsExactly(
            "Column \"bare\" of %s.t changes from decimal(38,18) to decimal(38,20)."
                .formatted(db.name()));
    assertThat(lines(copy(db, dir, "t").where("n = 2").select("bare")))
        .containsExactly("0.33333333333333333333");

    db.run("INSERT INTO t VALUES (3, 1e30, 'NaN', '[0:0]={1}', '10:00+02')");
    assertThat(export().tables().get(0).detail())
        .contains("\"bare\" is copied as string", "\"price\"", "\"cells\"", "\"clock\"");
    assertThat(lines(copy(db, dir, "t").where("n = 3")))
        .containsExactly("3 | 1000000000000000000000000000000 | NaN | [0:0]={1} | 10:00:00+02");
    db.run("DELETE FROM t WHERE n > 1");
    assertThat(export().notes()).isEmpty();
    assertThat(lines(copy(db, dir, "t"))).containsExactly("1 | 1.5 | 1.50 | {1} | 10:00:00+00");
    assertThat(summary(export())).containsExactly("t UNCHANGED 1 0");
    assertThat(Exports.of(db).verify(dir.toString()).equal()).isTrue();
  }

  @Test
  void soDoAMaskAViewAndATableThatIsReadByItsIndex() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v numeric); INSERT INTO t SELECT generate_series(1, 300), 1; ANALYZE t; CREATE VIEW thirds AS SELECT 1 / 3.0 AS v");
    Exports.bare(db, "key=n", "batchRows=50")
        .include("t")
        .mask("t.v", "CASE n WHEN 200 THEN 1e-30 END")
        .export(dir + "/t");
    assertThat(lines(copy(db, dir.resolve("t"), "t").selectExpr("cast(sum(v) AS double)")))
        .containsExactly("1.0E-30");
    Exports.bare(db).include("thirds").export(dir + "/view");
    assertThat(lines(copy(db, dir.resolve("view"), "thirds")))
        .containsExactly("0.33333333333333333333");
  }

  @Test
  void askingForNullLosesOnlyWhatNoDecimalHolds() {
    db.run("CREATE TABLE t (v) AS VALUES (1 / 3.0), ('NaN')");
    export("onUnrepresentable=null");
    assertThat(lines(copy(db, dir, "t"))).containsExactly("0.33333333333333333333", "null");
  }

  @Test
  void aValueThatTheUsersOwnTypeCannotHoldFailsExportAndVerifyAlike() {
    db.run("CREATE TABLE t AS SELECT 1.5 AS v");
    Database narrow = Exports.of(db, "customSchema=v DECIMAL(4,1)");
    narrow.export(dir.toString());
    db.run("UPDATE t SET v = 'NaN'");
    assertThat(failure(() -> narrow.export(dir.toString()))).contains("column \"v\" holds NaN");
    assertThat(failure(() -> narrow.verify(dir.toString()))).contains("column \"v\" holds NaN");
  }

  @Test
  void textThatIsNoUtf8IsCopiedAsBytes() throws SQLException {
    db.run(
        "CREATE DATABASE %s ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"
            .formatted(db.name()));
    try (Schema ascii =
        new Schema(
            dev.eachbatch.it.fixture.Database.url()
                .replaceFirst("(//[^/]*)/[^?]*", "$1/" + db.name()))) {
      ascii.run("CREATE TABLE t AS SELECT 'é😀' AS good, E'\\xe9' AS bad");
      Exports.of(ascii).export(dir.toString());
      assertThat(lines(copy(ascii, dir, "t").selectExpr("typeof(good)", "good", "hex(bad)")))
          .containsExactly("string | é😀 | E9");
    } finally {
      db.run("DROP DATABASE %s (FORCE)".formatted(db.name()));
    }
  }

  @Test
  void customSchemaNamesAColumnWithItsTable() {
    db.run("CREATE TABLE a AS SELECT 1 AS g, 1 AS \"h.i\"; CREATE TABLE b AS SELECT 1 AS g");
    assertThat(failure(() -> export("customSchema=g STRING"))).contains("Name it with its table");
    assertThat(failure(() -> export("customSchema=b.h STRING")))
        .contains("column \"h\" is not in b");
    export("customSchema= A.G STRING , %s.`a`.`h.i` DECIMAL(5, 1)".formatted(db.name()));
    assertThat(copy(db, dir, "a").schema().catalogString())
        .isEqualTo("struct<g:string,h.i:decimal(5,1)>");
    assertThat(copy(db, dir, "b").schema().catalogString()).isEqualTo("struct<g:int>");
    assertThat(export().notes()).hasSize(2).allMatch(note -> note.contains("changes from"));
  }

  @Test
  void columnsThatDifferOnlyInLetterCaseAreBothCopied() {
    db.run(
        "CREATE TABLE t (code int, \"Code\" int PRIMARY KEY, code_2 int); INSERT INTO t VALUES (1, 2, 3)");
    assertThat(export().tables().get(0).detail()).contains("\"Code\" is copied as \"Code_3\"");
    assertThat(Exports.rows(copy(db, dir, "t"))).containsExactly("code=1 Code_3=2 code_2=3");
    db.run("UPDATE t SET code = 5");
    assertThat(Exports.of(db).verify(dir.toString()).tables().get(0).detail())
        .endsWith("(Code_3) = (2).");
  }

  @Test
  void masksAndConditionsRunInTheDatabasesZone() {
    String role = db.role("pw");
    db.run(
        "CREATE TABLE t (at) AS VALUES (timestamptz '2023-12-31 14:00+00'), ('2023-12-31 16:00+00')",
        "GRANT SELECT ON t TO %1$s_reader; ALTER ROLE %1$s_reader SET timezone = 'Asia/Tokyo'"
            .formatted(db.name()));
    Database database =
        Exports.of(db, role).where("t", "at < '2024-01-01'").mask("t.at", "at::timestamp");
    database.export(dir.toString());
    assertThat(lines(copy(db, dir, "t"))).containsExactly("2023-12-31 23:00:00");
  }
}
