package dev.eachbatch.it.postgres.types;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.InSchema;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;

/**
 * The JVM is in Berlin. Neither it nor Spark's session changes what a local time or the user's SQL
 * means.
 */
class ZonesIT extends InSchema {
  @Test
  void aLocalTimeIsShownFoundAndStoredAsItIs() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, wall timestamp); INSERT INTO t VALUES (1, '2024-01-01 12:00')");
    SparkSession tokyo = spark().newSession();
    tokyo.conf().set("spark.sql.session.timeZone", "Asia/Tokyo");
    Dataset<Row> rows = tokyo.read().format("eachbatch").options(db.options()).load();
    assertThat(lines(rows.where("wall = '2024-01-01 12:00'")))
        .containsExactly("1 | 2024-01-01 12:00:00");
    Dataset<Row> asJdbc =
        tokyo.read().format("eachbatch").options(db.options("preferTimestampNTZ=false")).load();
    for (Dataset<Row> more :
        List.of(
            asJdbc.selectExpr("2 AS n", "wall"),
            tokyo.sql("SELECT 3 AS n, TIMESTAMP'2024-01-01 12:00' AS wall"))) {
      more.write().format("eachbatch").options(db.options()).mode("append").save();
    }
    assertThat(db.column("SELECT wall FROM t")).hasSize(3).containsOnly("2024-01-01 12:00:00");
  }

  @Test
  void theUsersSqlRunsInTheZoneThatPsqlGets() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, at timestamptz)",
        "INSERT INTO t SELECT g, timestamptz '2023-12-31 00:00+00' + g * interval '1 hour' FROM generate_series(1, 48) g");
    String where = "where=at < '2024-01-01'";
    assertThat(db.read(where).count())
        .isEqualTo(
            Long.parseLong(db.asPsql("SELECT count(*) FROM t WHERE at < '2024-01-01'").get(0)));

    String role = db.role("pw");
    db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
    assertThat(db.read(where, role).count()).isEqualTo(23);
    assertThat(db.table(where, role).plan().toString()).contains("time zone UTC");

    db.run("ALTER ROLE " + db.name() + "_reader SET timezone = 'Asia/Tokyo'");
    assertThat(db.read(where, role).count()).isEqualTo(14);
    assertThat(db.table(where, role).plan().toString()).doesNotContain("time zone");
    assertThat(db.read(where, role, "sessionInitStatement=SET app.timezone = 'x'").count())
        .isEqualTo(14);
    assertThat(
            db.read(where, role, "sessionInitStatement=SET TIME ZONE 'America/New_York'").count())
        .isEqualTo(28);
  }

  @Test
  void aNumberBeyondTheSampleFailsAndIsNotRounded() {
    db.run("CREATE TABLE t (n int PRIMARY KEY, x numeric); INSERT INTO t VALUES (1, 1.5)");
    Dataset<Row> rows = db.read();
    db.run("INSERT INTO t VALUES (2, 1 / 3.0)");
    assertThat(failure(rows::collectAsList)).contains("0.33333333333333333333", "customSchema");
    assertThat(failure(() -> rows.where("x > 0").count())).contains("cannot hold");
    assertThat(db.read().schema().apply("x").dataType().simpleString()).isEqualTo("decimal(38,20)");
  }
}
