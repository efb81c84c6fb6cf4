package dev.eachbatch.it.postgres.connection;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.InSchema;
import java.io.IOException;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each error keeps its kind and its SQLSTATE, from wherever it comes. */
class ErrorKindsIT extends InSchema {
  @BeforeEach
  void fill() {
    db.numbers(10);
  }

  private static String kind(ThrowingCallable work) {
    Throwable thrown = catchThrowable(work);
    EachBatchException ours = ExceptionUtils.throwableOfType(thrown, EachBatchException.class);
    assertThat(ours).as("the cause of %s", thrown).isNotNull();
    return ours.kind() + ours.sqlState().map(state -> " " + state).orElse("");
  }

  private void write(String rows, String... options) {
    spark()
        .sql(rows)
        .write()
        .format("eachbatch")
        .options(db.options(options))
        .mode("append")
        .save();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "batchRows=0 | CONFIGURATION",
        "dbtable=nowhere | CONFIGURATION",
        "where=nope > 1 | CONFIGURATION 42703",
        "where=n = 'one' | CONFIGURATION 22P02",
        "query=SELECT 'one'::int | CONFIGURATION 22P02",
        "query=SELEC 1 | CONFIGURATION 42601",
        "where=1 / (n - 5) > 0 | DATA 22012",
        "query=SELECT 'NaN'::numeric(5, 2) AS n | DATA"
      })
  void ofARead(String option, String expected) {
    assertThat(kind(() -> db.read(option).collectAsList())).isEqualTo(expected);
  }

  @Test
  void aValueThatAPushedFilterMeetsIsDataAndHasNoCodeOfTheServers() {
    db.run("ALTER TABLE t ALTER v TYPE numeric(5, 2)", "UPDATE t SET v = 'NaN'");
    assertThat(kind(() -> db.read().where("v > 1").count())).isEqualTo("DATA");
  }

  @Test
  void aLoginOrAGrant() {
    String login = db.role("pw");
    assertThat(kind(() -> db.read(login))).isEqualTo("PERMISSION 42501");
    assertThat(kind(() -> db.read("url=" + Database.with(db.url(), "user=nobody_at_all"))))
        .startsWith("PERMISSION 28");
    db.run("GRANT SELECT, UPDATE ON t TO " + db.name() + "_reader");
    assertThat(kind(() -> db.table(login).backfill("b").set("v = 1").run()))
        .as("the ledger")
        .isEqualTo("PERMISSION 42501");
  }

  @Test
  void aServerThatCannotBeReached() throws IOException {
    String url = "url=postgresql://127.0.0.1:" + Cluster.freePort() + "/db";
    assertThat(kind(() -> db.read(url))).isEqualTo("UNAVAILABLE 08001");
  }

  @Test
  void aTimeoutThatNoHalvingCures() {
    assertThat(
            kind(
                () ->
                    db.read(
                            "where=pg_sleep(0.3) IS NULL",
                            "statementTimeout=200ms",
                            "batchRows=1",
                            "numPartitions=1")
                        .count()))
        .isEqualTo("CONFIGURATION 57014");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "DROP TABLE t | CHANGED 42P01",
        "ALTER TABLE t DROP v | CHANGED 42703",
        "ALTER TABLE t ALTER v TYPE real | CHANGED",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER n DROP NOT NULL | CHANGED"
      })
  void aTableThatChangesUnderAPlan(String change, String expected) {
    Dataset<Row> rows = db.read();
    rows.collectAsList();
    db.run(change);
    assertThat(kind(rows::collectAsList)).isEqualTo(expected);
  }

  @Test
  void aFunctionsOwnMistakeIsNoChange() {
    db.run(
        "CREATE FUNCTION f(int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT nope FROM t); END'");
    assertThat(kind(() -> db.read("where=f(n)").count())).isEqualTo("CONFIGURATION 42703");
  }

  @Test
  void aSnapshotThatIsOutdatedOrLost() {
    String id;
    try (Snapshot snapshot = EachBatch.snapshot(spark(), db.options())) {
      id = "snapshotId=" + snapshot.id();
      db.run("TRUNCATE t");
      assertThat(kind(() -> db.read(id).count())).isEqualTo("CHANGED");
    }
    assertThat(kind(() -> db.read(id).count())).matches("CHANGED \\w{5}");
  }

  @Test
  void theDriverTellsATaskWhyItHasNoSnapshot() {
    String login = db.role("pw");
    db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
    Dataset<Row> rows = db.read(login, "snapshot=true");
    rows.collectAsList();
    db.run("ALTER ROLE " + db.name() + "_reader NOLOGIN");
    await("its idle connections are closed", () -> db.backends("true") == 0);
    assertThat(kind(rows::collectAsList)).isEqualTo("PERMISSION 28000");
  }

  @Test
  void aQueryCannotAskForASnapshotThatItsTableWasLoadedWithout() {
    SparkSession session = spark().newSession();
    session.conf().set("spark.sql.catalog.pg", "dev.eachbatch.spark.EachBatchCatalog");
    session.conf().set("spark.sql.catalog.pg.url", db.url());
    SparkSession.setActiveSession(session);
    try {
      assertThat(
              kind(
                  () ->
                      session
                          .read()
                          .option("snapshot", true)
                          .table("pg." + db.name() + ".t")
                          .count()))
          .isEqualTo("CONFIGURATION");
    } finally {
      SparkSession.setActiveSession(spark());
    }
  }

  @Test
  void ofAWrite() {
    assertThat(kind(() -> write("SELECT 1 AS n"))).isEqualTo("DATA 23505");
    assertThat(kind(() -> write("SELECT 11 AS n, 0 AS v", "operation=update", "onMissingRow=fail")))
        .isEqualTo("DATA");
    assertThat(kind(() -> write("SELECT 11 AS m"))).isEqualTo("CONFIGURATION");
  }

  @Test
  void ofABackfillAndACount() {
    assertThat(kind(() -> db.table().backfill("a").set("v = 'one'").run()))
        .isEqualTo("CONFIGURATION 22P02");
    assertThat(kind(() -> db.table().backfill("b").set("v = NULL").run())).isEqualTo("DATA 23502");
    assertThat(kind(() -> db.table("where=1 / (n - 5) > 0").count().run())).isEqualTo("DATA 22012");
    db.run("ALTER TABLE t RENAME TO old", "CREATE TABLE t (LIKE old INCLUDING ALL)");
    assertThat(kind(() -> db.table().backfill("b").set("v = NULL").run()))
        .as("no rerun can help")
        .isEqualTo("CONFIGURATION");
  }
}
