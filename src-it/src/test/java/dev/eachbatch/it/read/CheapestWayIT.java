package dev.eachbatch.it.read;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Schema;
import java.sql.SQLException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests how the columns that a query uses decide its batch size and its access path. */
class CheapestWayIT {
  private static final int ROWS = 40_000;
  private static Schema db;

  /** The table has 20 MB of heap pages, and as much again in TOAST. */
  @BeforeAll
  static void create() {
    db = new Schema();
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v int, pad text, body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t SELECT g, g % 70, repeat('x', 480), CASE WHEN g % 400 = 0 THEN repeat('y', 200000) END FROM generate_series(1, "
            + ROWS
            + ") g",
        "VACUUM ANALYZE t");
  }

  @AfterAll
  static void drop() throws SQLException {
    db.close();
  }

  @ParameterizedTest
  @CsvSource({"v, true, 2, 2", "body, true, 5, 7", "*, true, 10, 12", "*, v = 3, 5, 7"})
  void aBatchIsSizedByTheColumnsThatItUses(String columns, String filter, long least, long most) {
    Cost cost =
        Cost.of(
            db,
            () ->
                db.read("numPartitions=1")
                    .where(filter)
                    .selectExpr(columns)
                    .write()
                    .format("noop")
                    .mode("append")
                    .save());
    assertThat(cost.fetchedRows()).isEqualTo(db.number("SELECT count(*) FROM t WHERE " + filter));
    assertThat(cost.fetches()).isBetween(least, most);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "SELECT n, v FROM t WHERE v = 3 | snapshot=true | pages",
        "SELECT v, count(*) FROM t GROUP BY v | snapshot=true | pages",
        "SELECT n, v FROM t WHERE v = 3 | snapshot=false | index",
        "SELECT count(*) FROM t | snapshot=true | index",
        "SELECT n, v FROM t WHERE n < 9000 | snapshot=true | index",
        "SELECT n, v FROM t ORDER BY n LIMIT 3 | snapshot=true | index"
      })
  void aSnapshotGoesByPagesWhereTheyAreLessWork(String query, String option, String strategy) {
    Dataset<Row> rows = db.sql(query, option);
    assertThat(rows.queryExecution().executedPlan().toString()).contains("strategy: " + strategy);
    assertThat(rows.collectAsList().stream().map(row -> row.mkString(",")).sorted().toList())
        .isEqualTo(
            db.column("SELECT btrim(q::text, '()') FROM (" + query + ") q").stream()
                .sorted()
                .toList());
  }

  @Test
  void aPartitionThatComesAfterThePlanIsRead() {
    db.run(
        "CREATE TABLE parted (n int PRIMARY KEY, v int, pad text) PARTITION BY RANGE (n)",
        "CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (50000)",
        "INSERT INTO parted SELECT n, v, pad FROM t",
        "ANALYZE parted");
    Dataset<Row> rows = db.read("dbtable=parted", "snapshot=true").select("v");
    assertThat(rows.collectAsList()).hasSize(ROWS);
    db.run(
        "CREATE TABLE late PARTITION OF parted FOR VALUES FROM (50000) TO (60000)",
        "INSERT INTO parted VALUES (50000, 1)");
    assertThat(rows.collectAsList()).hasSize(ROWS + 1);
  }

  @Test
  void aPolicyKeepsASnapshotOnTheIndex() {
    String reader = db.role("secret");
    db.run(
        "CREATE TABLE guarded AS SELECT n, v, pad FROM t",
        "ALTER TABLE guarded ADD PRIMARY KEY (n), ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON guarded USING (n <= 5)",
        "GRANT SELECT ON guarded TO PUBLIC",
        "ANALYZE guarded");
    Dataset<Row> rows = db.read(reader, "dbtable=guarded", "snapshot=true");
    assertThat(Cost.of(db, () -> assertThat(rows.collectAsList()).hasSize(5)).fetches())
        .isEqualTo(1);
  }

  @Test
  void aFilterNeverSeesARowThatIndexWhereLeavesOut() {
    db.run(
        "CREATE TABLE priced (n int PRIMARY KEY, price numeric(10,2))",
        "INSERT INTO priced VALUES (1, 'NaN'), (2, 9), (3, 1)",
        "CREATE FUNCTION valid(n int) RETURNS bool IMMUTABLE COST 1000 LANGUAGE plpgsql AS 'BEGIN RETURN n > 1; END'");
    assertThat(db.read("dbtable=priced", "indexWhere=valid(n)").where("price > 5").collectAsList())
        .hasSize(1);
  }
}
