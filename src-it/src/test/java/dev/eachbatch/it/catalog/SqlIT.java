package dev.eachbatch.it.catalog;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.EachBatch;
import dev.eachbatch.it.backfill.BackfillIT;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.StallingProxy;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SqlIT extends InSchema {
  private SparkSession session;

  @BeforeEach
  void configure() {
    db.numbers(100);
    session = spark().newSession();
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", db.url());
  }

  @AfterEach
  void restore() {
    SparkSession.setActiveSession(spark());
  }

  /** Runs a statement, with this test's schema for each $. */
  private Dataset<Row> query(String sql) {
    assumeTrue(
        !sql.contains("pg") || !spark().version().startsWith("3."), "the catalog needs Spark 4");
    // The session cannot be made active in configure(), which runs on another thread than the test.
    SparkSession.setActiveSession(session);
    return session.sql(sql.replace("$", db.name()));
  }

  private List<String> sql(String sql) {
    return lines(query(sql));
  }

  private List<String> call(String call, String columns) {
    return lines(query("CALL pg.system." + call).selectExpr(columns.split(", ", -1)));
  }

  @Test
  void aTemporaryViewTakesTheSessionsDefaults() {
    session.conf().set("spark.datasource.eachbatch.url", db.url());
    session.conf().set("spark.datasource.eachbatch.where", "n <= 10");
    sql("CREATE TEMPORARY VIEW few USING eachbatch OPTIONS (dbtable 't', snapshot true)");
    sql("CREATE TEMPORARY VIEW more USING eachbatch OPTIONS (dbtable 't', WHERE 'n <= 20')");
    assertEachOnce(query("SELECT * FROM few"), 10);
    assertEachOnce(query("SELECT * FROM more"), 20);
    assertThat(EachBatch.table(session, Map.of("dbtable", "t")).count().run().count())
        .isEqualTo(10);
  }

  @Test
  void showsAndDescribes() {
    db.run(
        "CREATE VIEW \"Odd.\"\"name\" AS SELECT 1 AS \"A\"",
        "COMMENT ON TABLE t IS 'the numbers'",
        "COMMENT ON COLUMN t.v IS 'a value'");
    assertThat(sql("SHOW NAMESPACES IN pg"))
        .contains(db.name(), "public")
        .doesNotContain("pg_toast");
    assertThat(lines(query("SHOW TABLES IN pg.$").select("tableName")))
        .containsExactly("Odd.\"name", "t");
    assertThat(sql("DESCRIBE pg.$.T")).containsExactly("n | int | null", "v | int | a value");
    assertThat(sql("DESCRIBE EXTENDED pg.$.t").toString())
        .contains("the numbers")
        .doesNotContain("jdbc");
    assertThat(sql("SELECT a FROM pg.$.`odd.\"name`")).containsExactly("1");
    assertThatThrownBy(() -> sql("SELECT * FROM pg.$.missing"))
        .hasMessageContaining("TABLE_OR_VIEW_NOT_FOUND");
    assertThatThrownBy(() -> sql("SHOW TABLES IN pg")).hasMessageContaining("such as pg.public");
    assertThatThrownBy(() -> sql("SHOW TABLES IN pg.missing"))
        .hasMessageContaining("SCHEMA_NOT_FOUND");
    for (String ddl :
        List.of(
            "DROP TABLE pg.$.t",
            "CREATE TABLE pg.$.u (a int)",
            "ALTER TABLE pg.$.t ADD COLUMN a int",
            "DROP NAMESPACE pg.$ CASCADE")) {
      assertThatThrownBy(() -> sql(ddl)).hasMessageContaining("allowDdl=true");
    }
    sql("USE pg.$");
    assertEachOnce(query("SELECT n FROM t WITH ('batchRows' = '7')"), 100);
  }

  @Test
  void insertsByPositionAndByName() {
    db.run("DELETE FROM t WHERE n > 1", "ALTER TABLE t ALTER v SET DEFAULT 7");
    sql("INSERT INTO pg.$.t VALUES (2, 20)");
    sql("INSERT INTO pg.$.t (n) VALUES (3)");
    sql("INSERT INTO pg.$.t (v, n) VALUES (40, 4)");
    sql("INSERT INTO pg.$.t SELECT id AS v, id * 10 AS n FROM range(5, 6)");
    assertThat(failure(() -> sql("INSERT INTO pg.$.t VALUES (9)"))).contains("gives 1 columns");
    sql("INSERT INTO pg.$.t BY NAME SELECT 60 AS v, 6 AS n");
    sql("INSERT INTO pg.$.t WITH ('operation' = 'upsert') VALUES (1, 10)");
    assertThat(sql("SELECT * FROM pg.$.t ORDER BY n"))
        .containsExactly("1 | 10", "2 | 20", "3 | 7", "4 | 40", "5 | 50", "6 | 60");
  }

  @Test
  void plansAndCounts() {
    assertThat(call("plan('pg.$.t', map('batchRows', 10))", "key, strategy, batches, sampled"))
        .containsExactly("n | index | 10 | false");
    String count =
        "COUNT(table_name => 't', where_sql => 'n > 5', options => map('batchRows', '10', 'where', 'n < 91'), ";
    Row first = query("CALL pg.system." + count + "max_run_time => '0')").first();
    assertThat(first.getBoolean(1)).isFalse();
    assertThat(call(count + "resume_from => '" + first.getString(2) + "')", "count, done"))
        .containsExactly("85 | true");
    assertThat(failure(() -> call(count + "max_run_time => '5')", "*")))
        .contains("max_run_time is \"5\": give a duration with its unit");
    assertThat(failure(() -> call("plam('t')", "*")))
        .contains("no procedure system.plam", "plan, count");
    assertThat(failure(() -> call("plan('t', map(' URL', 'elsewhere'))", "*")))
        .contains("cannot have URL");
    assertThat(failure(() -> call("plan(NULL)", "*"))).contains("table_name of plan is NULL");
  }

  @Test
  void backfillsAndControls() {
    String name = "name => '$'";
    String backfill =
        "backfill("
            + name
            + ", table_name => '$.t', set_sql => 'v = v + 1', where_sql => 'n > 10', options => map('batchRows', 10, 'numPartitions', 1)";
    assertThat(call(backfill + ", dry_run => true)", "sql").get(0)).contains("SET v = v + 1");
    sql("EXPLAIN CALL pg.system." + backfill + ")");
    assertThat(call("backfill_status(" + name + ")", "state")).containsExactly("NOT_STARTED");
    assertThat(call(backfill + ", max_batches => 3)", "rows, done")).containsExactly("20 | false");
    assertThat(call("pause_backfill(" + name + ")", "state, rows")).containsExactly("PAUSED | 20");
    assertThat(call("resume_backfill(" + name + ", table_name => 't')", "state"))
        .containsExactly("IN_PROGRESS");
    assertThat(call(backfill + ")", "rows, done")).containsExactly("70 | true");
    assertThat(BackfillIT.values(db)).containsExactly("0 x 10", "1 x 90");
    assertThat(call(backfill + ")", "rows, finished_earlier <= now()")).containsExactly("0 | true");
    call("tune_backfill(" + name + ", tuning => map('maxFailedRows', '1'))", "state");
    String again =
        "backfill("
            + name
            + ", table_name => 't', recurring => true, set_sql => 'v = 1 / (n - 5)')";
    assertThat(call(again, "state")).containsExactly("DONE_WITH_FAILURES");
    assertThat(call("backfill_failures(" + name + ")", "key[0], sql_state"))
        .containsExactly("5 | 22012");
    assertThat(call("backfills(" + name + ")", "failed_rows, running, tuning"))
        .containsExactly("1 | false | {maxFailedRows=1}");
    assertThat(call("backfills()", "name")).contains(db.name());
    assertThat(
            call(
                "backfill("
                    + name
                    + ", table_name => 't', set_sql => 'v = 0', amend => true, retry_failures => true)",
                "rows, done"))
        .containsExactly("1 | true");
    call(
        "backfill('raw', 't', r\"v = regexp_replace('D7', '\\D', '')::int + regexp_replace('x0', '\\D', '')::int\")",
        "state");
    assertThat(BackfillIT.values(db)).containsExactly("7 x 100");
    assertThat(call("restart_backfill(" + name + ")", "state")).containsExactly("NOT_STARTED");
    assertThat(
            call(
                "backfill("
                    + name
                    + ", table_name => 't', delete_rows => true, index_where_sql => 'n > 50')",
                "rows"))
        .containsExactly("50");
    assertThat(failure(() -> call("backfill('other', 't')", "*")))
        .contains("exactly one of set_sql");
    assertThat(failure(() -> call("pause_backfill('other')", "*")))
        .contains("No ledger has a backfill \"other\"");
  }

  @Test
  void aSnapshotLastsUntilItIsClosed() {
    String id = call("open_snapshot()", "snapshot_id").get(0);
    db.run("DELETE FROM t");
    String read = "SELECT n FROM pg.$.t WITH ('snapshotId' = '" + id + "')";
    assertEachOnce(query(read), 100);
    call("close_snapshot('" + id + "')", "*");
    assertThat(failure(() -> sql(read))).contains("is lost");
    assertThat(failure(() -> call("close_snapshot('" + id + "')", "*"))).contains("is not open");
  }

  @Test
  void aQueryTakesTheTokenOfASnapshot() {
    String id = call("open_snapshot()", "snapshot_id").get(0);
    String token = call("snapshot_token('" + id + "')", "token").get(0);
    call("close_snapshot('" + id + "')", "*");
    db.run("UPDATE t SET v = 1 WHERE n = 1");
    assertEachOnce(query("SELECT n FROM pg.$.t WITH ('changedSince' = '" + token + "')"), 1);
  }

  @Test
  void theOpenSnapshotsAreListed() {
    String id = call("open_snapshot()", "snapshot_id").get(0);
    assertThat(call("snapshots()", "snapshot_id, opened < expires"))
        .containsExactly(id + " | true");
    call("close_snapshot('" + id + "')", "*");
    assertThat(call("snapshots()", "*")).isEmpty();
  }

  @Test
  void listTablesTakesOneConnectionAndTellsTheKindsApart() throws Exception {
    db.run(
        "CREATE VIEW v AS TABLE t; CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p DEFAULT");
    sql("SHOW TABLES IN pg.$");
    try (StallingProxy proxy = new StallingProxy(db.url())) {
      session.conf().set("spark.sql.catalog.far", "dev.eachbatch.spark.EachBatchCatalog");
      session.conf().set("spark.sql.catalog.far.url", proxy.option().substring("url=".length()));
      assertThat(
              lines(
                  session
                      .catalog()
                      .listTables("far." + db.name())
                      .select("name", "tableType", "description")))
          .containsExactly(
              "p | MANAGED | null",
              "p1 | EXTERNAL | partition of " + db.name() + ".p",
              "t | MANAGED | null",
              "v | EXTERNAL | view");
      assertThat(proxy.logins()).isEqualTo(1);
    }
  }

  @Test
  void sparkThreeSaysThatTheCatalogNeedsFour() {
    assumeTrue(spark().version().startsWith("3."), "only Spark 3 lacks the catalog");
    assertThat(failure(() -> session.sql("SELECT * FROM pg.public.t"))).contains("needs Spark 4");
  }

  @Test
  void aDatabaseIsExportedAndVerified(@TempDir Path dir) {
    String export =
        "export('%s', include_tables => array('$.t'), where_sql => map('t', 'n <= 7'), mask_sql => map('t.v', '1'), options => map('maxConnections', 2))"
            .formatted(dir);
    assertThat(call(export, "state, rows, moved_rows")).containsExactly("WRITTEN | 7 | 7");
    assertThat(call("verify('" + dir + "')", "state, ok")).containsExactly("EQUAL | true");
    db.run("DELETE FROM t WHERE n = 1");
    assertThat(
            failure(
                () ->
                    call("verify('" + dir + "', mask_sql => map('t.v', '1'), exact => true)", "*")))
        .contains("does not equal the database");
    assertThat(call(export, "rows, deleted_rows")).containsExactly("6 | 1");
    assertThat(failure(() -> call("export('" + dir + "', array('$.t'))", "*")))
        .contains("would be shown");
    assertThat(call("export('" + dir + "', array('$.t'), replace_choices => true)", "state"))
        .containsExactly("WRITTEN");
    assertThat(failure(() -> call("export('" + dir + "', array('$.t'), array(string(NULL)))", "*")))
        .contains("exclude_tables", "has a NULL");
  }
}
