package dev.eachbatch.it.plan;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.explain;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.Batch;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Plan;
import dev.eachbatch.it.fixture.InSchema;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.Test;

/** Which key is chosen, and which are refused. */
class KeysIT extends InSchema {
  @Test
  void prefersThePrimaryKeyThenAUniqueOne() {
    db.run("CREATE TABLE t (a int, b int NOT NULL, c int UNIQUE, d int); CREATE INDEX ON t (a)");
    assertThat(db.table().plan().key()).isEqualTo("c");
    db.run("CREATE UNIQUE INDEX ON t (b DESC) INCLUDE (a)");
    assertThat(db.table().plan().toString()).contains("b DESC (a unique index)");
    db.run("ALTER TABLE t ADD PRIMARY KEY (d, a)");
    assertThat(db.table().plan().toString()).contains("d, a (the primary key)");
  }

  @Test
  void takesNoPartialExpressionOrInvalidIndexAsProofOfUniqueness() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, g / 10 AS code FROM generate_series(1, 50) g",
        "ALTER TABLE t ALTER code SET NOT NULL",
        "CREATE UNIQUE INDEX ON t (code) WHERE n = 1");
    assertThatThrownBy(() -> db.run("CREATE UNIQUE INDEX CONCURRENTLY ON t (code)"))
        .isInstanceOf(IllegalStateException.class);
    assertThat(db.table().plan().strategy()).isEqualTo("pages");
    db.run("CREATE UNIQUE INDEX ON t (code, nullif(n, n))");
    assertThat(db.table().plan().toString()).contains("not unique");
    assertEachOnce(db.read("batchRows=3"), 50);
  }

  @Test
  void refusesAKeyWithNoIndexAndOffersOneThatWorks() {
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, \"order\" date, \"Email\" text); CREATE INDEX ON t (\"order\", id)");
    for (String key : List.of("\"order\" DESC NULLS LAST, id", "lower(\"Email\")", "email desc")) {
      String message = failure(() -> db.read("key=" + key));
      assertThat(message).startsWith("No index of " + db.name() + ".t serves the key");
      db.run(message.substring(message.indexOf("CREATE INDEX")));
      assertThat(db.table("key=" + key).plan().strategy()).isEqualTo("index");
    }
  }

  @Test
  void takesAKeyAsPeopleTypeIt() {
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY, email text); CREATE INDEX ON t (lower(email) DESC, id)");
    assertThat(db.table("KEY=  LOWER( Email )  desc ,ID ").plan().key())
        .isEqualTo("lower(email) DESC, id");
    assertThat(db.table("key=(id)").plan().key()).isEqualTo("id");
  }

  @Test
  void saysWhenAValueIsLargerThanABatch() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, depot int); CREATE INDEX ON t (depot); INSERT INTO t SELECT g, g / 50 FROM generate_series(1, 99) g");
    Plan plan = db.table("key=depot", "batchRows=10").plan();
    assertThat(plan.partitions()).hasSize(2);
    assertThat(plan.advice())
        .singleElement()
        .asString()
        .contains(
            "more than 10 rows", "CREATE INDEX CONCURRENTLY ON " + db.name() + ".t (depot, n)");
  }

  @Test
  void sizesBatchesByRowWidthCountingToast() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t SELECT g, repeat('x', 100000) FROM generate_series(1, 300) g",
        "CREATE TABLE narrow AS SELECT generate_series(1, 5000) n; ALTER TABLE narrow ADD PRIMARY KEY (n); ANALYZE t, narrow");
    assertThat(db.table().plan().batchRows()).isBetween(30L, 50L);
    assertThat(db.table("dbtable=narrow").plan().batchRows()).isBetween(50_000L, 100_000L);
  }

  @Test
  void keepsToNumPartitions() {
    db.numbers(1000);
    assertThat(db.read("batchRows=10").rdd().getNumPartitions()).isEqualTo(16);
    assertThat(db.table("batchRows=100", "numPartitions=3").plan().partitions())
        .extracting(Plan.Partition::batches)
        .containsExactly(3, 3, 4);
  }

  @Test
  void batchesAreLazyAndNestAndLeaveNoConnection() {
    db.numbers(100);
    EachBatch table = db.table("batchRows=40");
    List<String> seen = new ArrayList<>();
    for (Batch batch : table.batches()) {
      seen.add(batch.lower() + " " + batch.upper());
      assertThat(table.batches().iterator().next().upper()).contains(List.of("41"));
      if (seen.size() == 1) {
        db.run("DELETE FROM t WHERE n BETWEEN 50 AND 59");
      }
    }
    assertThat(seen)
        .containsExactly(
            "Optional.empty Optional[[41]]",
            "Optional[[41]] Optional[[91]]",
            "Optional[[91]] Optional.empty");
    await("the abandoned iterators let go", () -> db.backends("true") == 0);
  }

  @Test
  void rowsBeyondThePlannedEndsStillArrive() {
    db.numbers(30);
    db.run("DELETE FROM t WHERE n IN (1, 15, 30)");
    Dataset<Row> rows = db.read("batchRows=10");
    assertThat(rows.collectAsList()).hasSize(27);
    db.run("INSERT INTO t VALUES (1), (15), (30)");
    assertEachOnce(rows, 30);
  }

  @Test
  void aViewOfADataFrameFollowsTheTable() {
    db.run(
        "CREATE TABLE t (n int, code int NOT NULL UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    Dataset<Row> rows = db.read("batchRows=1");
    assertThat(rows.count()).isEqualTo(3);
    db.run("ALTER TABLE t ALTER code DROP NOT NULL; INSERT INTO t VALUES (4, NULL)");
    assertEachOnce(rows.select("n"), 4);
  }

  @Test
  void theUiGetsBatchesBytesAndPlanningTime() {
    db.numbers(100);
    Dataset<Row> rows = db.read("batchRows=10", "numPartitions=2");
    rows.collectAsList();
    var metrics = rows.queryExecution().executedPlan().collectLeaves().head().metrics();
    assertThat(metrics.apply("batches").value()).isEqualTo(10);
    assertThat(metrics.apply("bytes").value()).isEqualTo(100 * 18);
    assertThat(metrics.apply("planningTime").value()).isPositive();
  }

  @Test
  void anIndexWhoseMiddleColumnMayChangeIsWalkedOnlyUnderASnapshot() {
    db.run(
        "CREATE TABLE t AS SELECT g AS n, g % 2 AS project, -g AS updated FROM generate_series(1, 1000) g",
        "ALTER TABLE t ADD PRIMARY KEY (n)",
        "ALTER TABLE t ALTER updated SET NOT NULL",
        "CREATE INDEX ON t (project, updated, n)",
        "ANALYZE t");
    assertThat(explain(db.read("batchRows=50").where("project = 1"))).contains("key: (n)");
    assertThat(explain(db.read("batchRows=50", "snapshot=true").where("project = 1")))
        .contains("key: (updated, n)");
  }
}
