package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Backfill;
import dev.eachbatch.it.backfill.BackfillIT;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.stream.StreamIT;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Input that a read has no good reason to refuse. */
class OrdinaryInputIT extends InSchema {
  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "d ?? 'a'",
        "d ? 'a'",
        "d ??| ARRAY['a', '??']",
        "{fn abs(-n)} <= 3",
        "at < {ts '2020-01-05 00:00:00'}",
        "note = '??' AND note <> '{fn x()}'"
      })
  void jdbcsEscapesMeanTheSameInEachSqlOption(String condition) {
    db.run(
        """
        CREATE TABLE t AS SELECT n, 0 AS v, jsonb_build_object(CASE WHEN n <= 3 THEN 'a' ELSE 'b' END, 1) AS d,
          timestamp '2020-01-01' + n * interval '1 day' AS at, repeat('?', 1 + (n <= 3)::int) AS note FROM generate_series(1, 9) n;
        ALTER TABLE t ADD PRIMARY KEY (n)""");
    for (String option :
        List.of(
            "where=%s",
            "indexWhere=%s",
            "query=SELECT n FROM t WHERE %s",
            "dbtable=(SELECT n FROM t WHERE %s) s",
            "batchQuery=SELECT n FROM batch WHERE %s")) {
      assertEachOnce(db.read(option.formatted(condition), "batchRows=5"), 3);
    }
    assertThat(db.table("where=" + condition).count().run().count()).isEqualTo(3);
    assertThat(
            db.table()
                .backfill("raise")
                .set("v = (" + condition + ")::int")
                .where(condition)
                .run()
                .rows())
        .isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(strings = {"strategy=index", "strategy=pages"})
  void whereSeesSystemColumns(String strategy) {
    db.numbers(100);
    db.run("UPDATE t SET v = 1 WHERE n <= 7");
    String where =
        "where=age(xmin) <= age('%s'::xid) AND t.tableoid > 0 AND ctid IS NOT NULL"
            .formatted(db.column("SELECT xmin FROM t WHERE n = 1").get(0));
    assertEachOnce(db.read(where, strategy, "batchRows=30"), 7);
    assertThat(db.table(where).count().run().count()).isEqualTo(7);
  }

  @Test
  void aKeyThatIsNotUtf8IsWalked() throws Exception {
    db.run(
        "CREATE DATABASE %s ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0".formatted(db.name()));
    try (Schema latin =
        new Schema(Database.url().replaceFirst("(//[^/]*/)[^?]*", "$1" + db.name()))) {
      latin.run(
          "CREATE TABLE t (n int, city text PRIMARY KEY); INSERT INTO t VALUES (1, 'A'), (2, E'K\\xf6ln'), (3, 'L\u00fcbeck'), (4, E'M\\xfc''\\\\n'), (5, E'\\xff')");
      assertThat(
              latin
                  .read("batchRows=1", "customSchema=city BINARY")
                  .where("n = 2 OR n = 5")
                  .selectExpr("hex(city)")
                  .as(Encoders.STRING())
                  .collectAsList())
          .containsExactlyInAnyOrder("4BF66C6E", "FF");
      assertEachOnce(latin.read("batchRows=1").select("n"), 5);
      assertThat(latin.table("batchRows=1").count().run().count()).isEqualTo(5);
      assertEachOnce(
          StreamIT.export(latin, directory, "maxRowsPerTrigger=2", "customSchema=city BINARY"), 5);
      Backfill raise =
          latin.table("batchRows=1", "numPartitions=2").backfill("raise").set("n = n + 1");
      assertThat(raise.maxBatches(2).run().rows() + raise.run().rows()).isEqualTo(5);
      assertThat(latin.number("SELECT sum(n) FROM t")).isEqualTo(20);
    } finally {
      db.run("DROP DATABASE " + db.name() + " WITH (FORCE)");
    }
  }

  /** As TimescaleDB's documentation describes one: an empty parent, and chunks that inherit it. */
  @Test
  void aHypertableHasTheKeyOfItsParent() throws Exception {
    db.run(
        "CREATE TABLE t (at int, n int, v int NOT NULL DEFAULT 0, PRIMARY KEY (at, n)); CREATE SCHEMA IF NOT EXISTS _timescaledb_internal");
    for (int chunk = 0; chunk < 3; chunk++) {
      db.run(
          """
          CREATE TABLE _timescaledb_internal.%1$s_%2$d (PRIMARY KEY (at, n), CHECK (at = %2$d)) INHERITS (t);
          INSERT INTO _timescaledb_internal.%1$s_%2$d SELECT %2$d, %2$d * 100 + generate_series(1, 100)"""
              .formatted(db.name(), chunk));
    }
    assertThat(db.table().plan().toString()).contains("at, n (the primary key)");
    assertThat(db.table("batchRows=70").backfill("raise").set("v = v + 1").run().rows())
        .isEqualTo(300);
    assertEachOnce(StreamIT.export(db, directory), 300);
    spark()
        .sql("SELECT 3 AS at, 301 AS n, 1 AS v")
        .write()
        .format("eachbatch")
        .options(db.options("operation=upsert"))
        .mode("append")
        .save();
    assertThat(BackfillIT.values(db)).containsExactly("1 x 301");

    // Compression leaves a chunk's own file empty.
    db.run("TRUNCATE t");
    Dataset<Row> facts = spark().range(100_000_000).toDF("n");
    assertThat(explain(facts.join(db.read(), "n"))).doesNotContain("BroadcastHashJoin");
  }

  @Test
  void aStreamOnANullableTimestampWithAnIndexOfItsOwn() throws Exception {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, updated_at timestamptz); INSERT INTO t SELECT g, date '2020-01-01' + g / 10 FROM generate_series(1, 100) g");
    assertThat(
            failure(
                () ->
                    spark()
                        .readStream()
                        .format("eachbatch")
                        .options(db.options("key=updated_at, n"))
                        .load()))
        .contains("CREATE INDEX", "that column alone as its key");
    db.run("CREATE INDEX ON t (updated_at)");
    assertEachOnce(StreamIT.export(db, directory, "key=updated_at", "batchRows=7"), 100);
    db.run("INSERT INTO t VALUES (101, now())");
    await(
        "the clock has left it behind",
        () ->
            db.number("SELECT count(*) FROM t WHERE updated_at < now() - interval '10ms'") == 101);
    assertEachOnce(StreamIT.export(db, directory, "key=updated_at"), 101);
    db.run("INSERT INTO t VALUES (102, NULL)");
    assertThat(failure(() -> StreamIT.export(db, directory, "key=updated_at")))
        .contains("would skip rows: some have NULL in updated_at");
  }

  @Test
  void anOptionWithNoEffectIsNamed() {
    db.numbers(3);
    assertThat(
            Logs.during(
                () ->
                    assertEachOnce(
                        db.read("batchSize=10", "customSchema=n BIGINT, gone STRING"), 3)))
        .contains("Option batchSize has no effect", "batchRows", "gone");
  }
}
