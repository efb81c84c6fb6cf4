package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Plan;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Logs;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Every kind of relation. */
class TablesIT extends InSchema {
  private static final String MONTHS =
      """
      CREATE TABLE t (n int, month int NOT NULL, PRIMARY KEY (n, month)) PARTITION BY RANGE (month);
      CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (2);
      CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (2) TO (4) PARTITION BY LIST (month);
      CREATE TABLE t1a PARTITION OF t1 FOR VALUES IN (2);
      CREATE TABLE t1b PARTITION OF t1 DEFAULT;
      CREATE TABLE t2 PARTITION OF t DEFAULT;
      INSERT INTO t SELECT g, g % 10 FROM generate_series(1, 10000) g""";

  @ParameterizedTest
  @ValueSource(strings = {"index", "pages"})
  void aFilterPrunesLeaves(String strategy) {
    db.run(MONTHS);
    assertEachOnce(db.read("batchRows=700", "strategy=" + strategy), 10_000);

    Cost pruned =
        Cost.warm(
            db,
            () ->
                assertThat(
                        db.read("batchRows=500", "strategy=" + strategy)
                            .where("month = 1")
                            .collectAsList())
                    .hasSize(1000));
    assertThat(pruned.fetches()).as("the batches of t0 alone").isBetween(4L, 5L);
    Cost all =
        Cost.warm(db, () -> db.read("batchRows=500", "strategy=" + strategy).collectAsList());
    assertThat(pruned.buffers()).isLessThan(all.buffers() / 2);
  }

  @Test
  void aPartitionedTableThatWasNeverAnalysedIsNotBroadcast() {
    db.run(MONTHS);
    assertThat(db.read().queryExecution().optimizedPlan().stats().sizeInBytes().longValue())
        .isBetween(80_000L, 400_000L);
  }

  @Test
  void aSmallTableIsBroadcastAndALargeOneIsNot() {
    db.numbers(100);
    db.run(
        "CREATE TABLE large AS SELECT g AS n, repeat('x', 400) AS pad FROM generate_series(1, 40000) g");
    Dataset<Row> facts = spark().range(100_000_000).toDF("n");
    assertThat(explain(facts.join(db.read(), "n"))).contains("BroadcastHashJoin");
    assertThat(explain(facts.join(db.read("dbtable=large"), "n")))
        .doesNotContain("BroadcastHashJoin");
  }

  @Test
  void leavesWithTheirOwnIndexesAndHeirsWithTheSameKeys() {
    db.run(
        """
        CREATE TABLE t (n int, id int NOT NULL);
        CREATE TABLE a (PRIMARY KEY (id)) INHERITS (t);
        CREATE TABLE b (extra text, PRIMARY KEY (id)) INHERITS (t);
        INSERT INTO a SELECT g, g FROM generate_series(1, 500) g;
        INSERT INTO b SELECT g + 500, g FROM generate_series(1, 500) g""");
    assertThat(db.table().plan().toString()).contains("id (the best index; not unique)");
    assertEachOnce(db.read("batchRows=101"), 1000);
    db.run("ALTER TABLE b DROP CONSTRAINT b_pkey; INSERT INTO t VALUES (1001, 1)");
    assertThat(db.table().plan().strategy()).isEqualTo("pages");
    assertEachOnce(db.read("batchRows=101"), 1001);
    assertThat(failure(() -> db.read("key=id"))).contains("Each table that inherits");
  }

  @Test
  void aMaterialisedView() {
    db.run("CREATE MATERIALIZED VIEW t AS SELECT generate_series(1, 1000) n");
    assertEachOnce(db.read("batchRows=300"), 1000);
    db.run("CREATE UNIQUE INDEX ON t (n)");
    assertThat(db.table("batchRows=300").plan().partitions()).hasSize(4);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "dbtable=joined | key=n | index",
        "dbtable=(SELECT n FROM t) sub | partitionColumn=n | index",
        "query=SELECT n FROM t ORDER BY n DESC; | key=n DESC | index",
        "dbtable=joined | key= | single",
        "query=SELECT n + 0 AS n FROM t | key=n | single",
        "query=SELECT n FROM t ORDER BY n LIMIT 100 | key=n | single",
        "query=SELECT row_number() OVER (ORDER BY n) AS n FROM t | key=n | single",
        "dbtable=generate_series(1, 100) n | key=n | single"
      })
  void aViewOrQueryIsWalkedOnlyIfAnIndexServesIt(String relation, String key, String strategy) {
    db.numbers(100);
    db.run("CREATE VIEW joined AS SELECT a.n, b.v FROM t a LEFT JOIN t b ON b.n = a.n + 1");
    Plan plan = db.table(relation, key, "batchRows=25").plan();
    assertThat(plan.strategy()).isEqualTo(strategy);
    assertThat(plan.partitions()).hasSize(strategy.equals("index") ? 4 : 1);
    String log = Logs.during(() -> assertEachOnce(db.read(relation, key, "batchRows=25"), 100));
    assertThat(log).as("it is small").doesNotContain("WARN");
    assertThat(numbers(db.read(relation, key, "batchRows=25").where("n IN (7, 77)")))
        .containsExactlyInAnyOrder(7L, 77L);
  }

  @Test
  void aLargeViewWithNoKeyIsWarnedOf() {
    db.run("CREATE VIEW t AS SELECT generate_series(1, 10000000) AS n");
    assertThat(db.table().plan().advice().toString()).contains("one streamed statement");
  }

  @Test
  void columnGrants() {
    db.run(
        "CREATE TABLE t (n int, secret int PRIMARY KEY); INSERT INTO t SELECT g, g FROM generate_series(1, 100) g");
    String login = db.role("pw");
    db.run("GRANT SELECT (n) ON t TO " + db.name() + "_reader");
    assertThat(db.read(login).columns()).containsExactly("n");
    assertThat(db.table(login).plan().strategy()).isEqualTo("single");
    assertEachOnce(db.read(login), 100);
    db.run("CREATE INDEX ON t (n, secret)");
    assertThat(db.table(login, "batchRows=50").plan().partitions()).hasSize(2);
    assertEachOnce(db.read(login, "batchRows=50", "where=n > 0"), 100);
  }

  @Test
  void rowLevelSecurityIsWarnedOfAndObeyed() {
    db.run(
        """
        CREATE TABLE t (n numeric PRIMARY KEY) PARTITION BY RANGE (n);
        CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (500);
        CREATE TABLE t1 PARTITION OF t DEFAULT;
        INSERT INTO t SELECT generate_series(1, 1000);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE VIEW v AS TABLE t""");
    String login = db.role("pw");
    db.run("GRANT SELECT ON t, t0, v TO " + db.name() + "_reader");
    assertThat(Logs.during(() -> assertThat(db.read(login).count()).isZero()))
        .contains("WARN", "Row-level security applies");
    db.run("CREATE POLICY few ON t USING (n <= 700 AND n::int <> 0)");
    // A numeric comparison is not leakproof, so its index could not bound a scan.
    assertThat(db.table(login).plan().strategy()).isEqualTo("pages");
    assertEachOnce(db.read(login, "batchRows=200"), 700);
    // A view reads as its owner.
    assertThat(db.table(login, "dbtable=v").plan().advice().toString())
        .doesNotContain("Row-level security");
    db.run("ALTER VIEW v OWNER TO " + db.name() + "_reader");
    assertThat(db.table(login, "dbtable=v").plan().advice().toString())
        .contains("Row-level security applies");
    assertThat(db.table().plan().advice()).isEmpty();
  }

  @Test
  void sparkSqlTablesKeepTheirOptions() {
    db.numbers(20);
    // Spark 3 has CREATE TABLE .. USING only for its older kind of source.
    for (String kind :
        spark().version().startsWith("3.")
            ? List.of("TEMPORARY VIEW")
            : List.of("TABLE", "TEMPORARY VIEW")) {
      spark()
          .sql(
              "CREATE %s kept USING eachbatch OPTIONS (url '%s', dbtable 't', batchRows 5)"
                  .formatted(kind, db.url()));
      assertEachOnce(spark().table("kept"), 20);
      assertThat(spark().table("kept").rdd().getNumPartitions()).isEqualTo(4);
      spark().sql("DROP %s kept".formatted(kind.replace("TEMPORARY ", "")));
    }
  }

  @Test
  void aSelfJoinKeepsItsSidesApart() {
    db.numbers(20);
    assertThat(
            lines(
                db.sql(
                    "SELECT count(*), sum(a.n), sum(b.n) FROM t a JOIN t b ON a.v = b.v WHERE a.n <= 2 AND b.n > 18")))
        .containsExactly("4 | 6 | 78");
    assertThat(
            lines(
                db.sql(
                    "SELECT (SELECT min(n) FROM t), (SELECT max(n) FROM t), (SELECT max(n) FROM t WHERE n < 5)")))
        .containsExactly("1 | 20 | 4");
  }
}
