package dev.eachbatch.it.lookup;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Lookup;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.sql.SQLException;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LookupIT extends InSchema {
  /** Each entry has a PostgreSQL type, its stored values, and Spark SQL for the keys to look up. */
  private static final List<List<String>> KINDS =
      List.of(
          List.of("int8", "'1', '2', '9223372036854775807'", "1, 2, 3"),
          List.of("int2", "'1', '-32768'", "1L, -32768L, 65537L"),
          List.of("int4", "'1', '2'", "1.0, 1.5, 2.0"),
          List.of("int4", "'1', '2'", "'1', '02', '3'"),
          List.of(
              "text",
              "'a', 'A', 'it''s \"\\', '', 'NULL'",
              "'a', 'a ', 'it\\'s \"\\\\', '', 'NULL', char(0)"),
          List.of("extensions.citext", "'a', 'A', 'b'", "'a', 'A', 'B'"),
          List.of("char(3)", "'a', 'ab'", "'a', 'a ', 'ab', 'abcd'"),
          List.of(
              "uuid",
              "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
              "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'x'"),
          List.of("mood", "'ok', 'sad'", "'ok', 'gone'"),
          List.of("numeric", "'1', '1.00', '1.0000000000000000001', '2.5'", "1, 2"),
          List.of("float8", "'0', '-0', 'NaN', '1.5'", "0D, -0D, double('NaN'), 1.5D"),
          List.of("bytea", "'\\x00', '\\x'", "x'00', x'', x'01'"),
          List.of(
              "date",
              "'infinity', '9999-12-31', '1582-10-10'",
              "date'9999-12-31', date'1582-10-10', date'2000-01-01'"),
          List.of(
              "timestamp",
              "'2021-03-28 02:30', '2021-03-28 03:30', '2021-10-31 02:30', '-infinity'",
              "timestamp'2021-03-28 01:30', timestamp'2021-10-31 00:30', timestamp'2021-10-31 01:30', timestamp'0001-01-01'"));

  @Property(tries = 28, seed = "6", generation = net.jqwik.api.GenerationMode.EXHAUSTIVE)
  void givesWhatSparksJoinGives(@ForAll @net.jqwik.api.constraints.IntRange(max = 27) int round)
      throws SQLException {
    Random random = new Random(round);
    List<List<String>> kinds =
        Stream.of(KINDS.get(round / 2), KINDS.get(random.nextInt(KINDS.size())))
            .limit(1 + round % 2)
            .toList();
    try (Schema own = new Schema()) {
      own.extension("citext");
      own.run(
          "CREATE TYPE mood AS ENUM ('ok', 'sad')",
          "CREATE TABLE t AS SELECT g AS n, ARRAY[g, NULL] AS list FROM generate_series(1, 40) g");
      Dataset<Row> rows = spark().range(1, 60, 1, 2).toDF();
      for (int i = 0; i < kinds.size(); i++) {
        own.run(
            "ALTER TABLE t ADD k%d %s".formatted(i, kinds.get(i).get(0)),
            "SELECT setseed(0.5)",
            "UPDATE t SET k%d = (ARRAY[%s]::%s[])[1 + floor(random() * 5)]"
                .formatted(i, kinds.get(i).get(1), kinds.get(i).get(0)));
        rows =
            rows.selectExpr(
                "*",
                "try_element_at(array(%s), 1 + pmod(hash(id, %d), 7)) AS q%d"
                    .formatted(kinds.get(i).get(2), i, i));
      }
      own.run("CREATE INDEX ON t (" + (kinds.size() == 1 ? "k0" : "k1, k0") + ")");
      Lookup lookup =
          own.table("batchRows=" + (1 + random.nextInt(4)))
              .lookup(rows)
              .select("n", "list")
              .on("q0", "k0");
      lookup = kinds.size() == 1 ? lookup : lookup.on("Q1", "k1");
      boolean left = random.nextBoolean();
      List<String> expected =
          lines(
              rows.join(
                      own.read("pushDownPredicate=false"),
                      org.apache.spark.sql.functions.expr(
                          kinds.size() == 1 ? "q0 = k0" : "q0 = k0 AND q1 = k1"),
                      left ? "left" : "inner")
                  .drop("k0", "k1"));
      assertThat(lines(left ? lookup.left() : lookup.inner()))
          .containsExactlyInAnyOrderElementsOf(expected);
    }
  }

  @Test
  void aThousandKeysAreOneStatement() {
    db.numbers(200_000);
    Dataset<Row> joined =
        db.table().lookup(spark().range(1, 5001, 1, 1)).on("id", "n").prefix("t_").left();
    assertThat(joined.columns()).containsExactly("id", "t_v");
    Cost cost = Cost.of(db, () -> assertEachOnce(joined.where("t_v = 0"), 5000));
    assertThat(cost.fetches()).isEqualTo(5);
    assertThat(cost.fetchedRows()).isEqualTo(5000);
    db.run("ALTER TABLE t ALTER v TYPE real");
    assertThat(failure(joined::collect)).contains("type has changed");
  }

  @Test
  void tasksAreCappedAndFiltersApply() {
    db.numbers(100);
    Dataset<Row> joined =
        db.table("numPartitions=2", "where=n <= 10")
            .lookup(spark().range(1, 51, 1, 9))
            .on("id", "n")
            .inner();
    assertThat(joined.rdd().getNumPartitions()).isEqualTo(2);
    assertEachOnce(joined, 10);
  }

  @Test
  void aStreamIsEnriched(@TempDir Path directory) throws Exception {
    db.numbers(100);
    Dataset<Row> stream =
        spark()
            .readStream()
            .format("eachbatch")
            .options(db.options())
            .load()
            .selectExpr("n", "n * 2 AS twice");
    db.table()
        .lookup(stream)
        .on("twice", "n")
        .inner()
        .writeStream()
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", directory + "/c")
        .start(directory + "/out")
        .awaitTermination();
    assertEachOnce(spark().read().parquet(directory + "/out"), 50);
  }

  @Test
  void mistakesAreNamed() {
    db.numbers(1);
    Lookup lookup = db.table().lookup(spark().sql("SELECT 1 AS a, 2 AS v, 1D AS d"));
    assertThat(failure(() -> lookup.on("a", "v").left()))
        .contains("CREATE INDEX CONCURRENTLY ON " + db.name() + ".t (v)");
    assertThat(failure(() -> lookup.on("b", "n").left())).contains("no column \"b\"");
    assertThat(failure(() -> lookup.on("a", "n").left())).contains("already has a column \"v\"");
    assertThat(failure(() -> lookup.on("d", "n").left())).contains("Cast the column");
    assertThat(failure(lookup::left)).contains("Call on(");
  }

  @ParameterizedTest
  @CsvSource({"n, 20, 20", "few, 20, 200", "one, 2, 100000"})
  void aJoinsKeysSkipTheWalkUnlessTheyMatchTooMuch(String column, long keys, long copied) {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, g % 10000 AS few, 1 AS one FROM generate_series(1, 100000) g",
        "ALTER TABLE t ADD PRIMARY KEY (n)",
        "CREATE INDEX ON t (few)",
        "CREATE INDEX ON t (one)",
        "CREATE TABLE small AS SELECT g AS k, g <= "
            + keys
            + " AS wanted FROM generate_series(1, 50) g",
        "ALTER TABLE small ADD PRIMARY KEY (k)",
        "VACUUM ANALYZE t, small");
    db.read("dbtable=small").createOrReplaceTempView("small");
    Dataset<Row> joined =
        db.sql(
            "SELECT /*+ BROADCAST(small) */ n FROM t JOIN small ON "
                + column
                + " = k WHERE length(cast(wanted AS string)) = 4 AND k > 0",
            "batchRows=150");
    Cost cost =
        Cost.of(
            db, () -> assertThat(numbers(joined)).doesNotHaveDuplicates().hasSize((int) copied));
    assertThat(cost.fetchedRows()).isEqualTo(copied + 50);
  }
}
