package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Background;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ChangedSinceIT extends InSchema {
  /** A change token in format version 1, from another server. */
  private static final String SAMPLE =
      "eyJ2ZXJzaW9uIjoxLCJzb3VyY2UiOnsic3lzdGVtIjoiNzU4OTAxMjM0NTY3ODkwMTIzNCIsImRhdGFiYXNlIjoic2hvcCIsIm9pZCI6MTYzODR9LCJtb21lbnQiOnsic25hcHNob3QiOiI4MTI6ODE1OjgxMiw4MTMiLCJ0aW1lbGluZSI6MSwidGltZSI6IjIwMjYtMTItMjlUMDU6MDA6MDAuMTIzNDU2KzAwOjAwIn0sIm5ld2VzdFNjaGVtYSI6MTMyMDQsInNjaGVtYXMiOiI1ZDQxNDAyYWJjNGIyYTc2In0";

  /** A change token in format version 2, from another server. */
  private static final String SECOND_SAMPLE =
      "eyJ2ZXJzaW9uIjoyLCJzb3VyY2UiOnsic3lzdGVtIjoiNzU4OTAxMjM0NTY3ODkwMTIzNCIsImRhdGFiYXNlIjoic2hvcCIsIm9pZCI6MTYzODR9LCJtb21lbnQiOnsic25hcHNob3QiOiI4MTI6ODE1OjgxMiw4MTMiLCJ0aW1lbGluZSI6MSwidGltZSI6IjIwMjYtMTItMjlUMDU6MDA6MDAuMTIzNDU2KzAwOjAwIiwicnVubmluZ1NpbmNlIjoxNzk4MDAwMDAwMDAwMDAwLCJzdGFuZGJ5IjpmYWxzZX0sIm5ld2VzdFNjaGVtYSI6MTMyMDQsInNjaGVtYXMiOiI1ZDQxNDAyYWJjNGIyYTc2In0";

  private static String since(Schema db) {
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(db))) {
      return "changedSince= " + snapshot.token() + "\n";
    }
  }

  private static EachBatchException error(ThrowingCallable work) {
    return ExceptionUtils.throwableOfType(catchThrowable(work), EachBatchException.class);
  }

  @Test
  void givesInsertedAndUpdatedRowsInEveryWay() {
    db.numbers(1000);
    String role = db.role("secret");
    String since = since(db);
    db.run(
        "GRANT SELECT ON t TO PUBLIC",
        "UPDATE t SET v = 1 WHERE n IN (7, 500)",
        "DELETE FROM t WHERE n = 8",
        "INSERT INTO t VALUES (2000)",
        "VACUUM (FULL, FREEZE) t");
    for (String way : List.of("batchRows=100", "strategy=pages", role)) {
      assertThat(numbers(db.read(since, way))).as(way).containsExactlyInAnyOrder(7L, 500L, 2000L);
    }
    assertThat(numbers(db.read(since, "batchRows=100").orderBy("n").limit(2)))
        .containsExactly(7L, 500L);
    assertThat(numbers(db.sql("SELECT sum(n) FROM t WHERE v = 1", since, "where=n > 7 OR n < 0")))
        .containsExactly(500L);
    assertThat(numbers(db.read(since, "batchQuery=SELECT count(*) FROM batch")))
        .containsExactly(3L);
    assertThat(db.table(since, "batchRows=300").count().run().count()).isEqualTo(3);
    assertThat(Cost.of(db, () -> db.read(since, "batchRows=100").collectAsList()))
        .extracting(Cost::fetches, Cost::fetchedRows)
        .containsExactly(10L, 3L);
  }

  @Test
  void missesNoRowOfATransactionThatWasOpenAtTheToken() throws SQLException {
    db.numbers(10);
    try (Connection late = db.connect()) {
      Schema.column(
          late,
          "BEGIN; UPDATE t SET v = 1 WHERE n = 1; SAVEPOINT s; UPDATE t SET v = 1 WHERE n = 2");
      db.run("SELECT pg_current_xact_id()");
      String since = since(db);
      Schema.column(late, "COMMIT");
      assertThat(numbers(db.read(since))).containsExactlyInAnyOrder(1L, 2L);
    }
  }

  /** age() fixes its reference xid when the batch begins, and the row is written after that. */
  @Test
  void missesNoRowThatIsWrittenAgainAsItsBatchBegins() throws Exception {
    db.numbers(10);
    String since = since(db);
    db.run("UPDATE t SET v = 1 WHERE n = 5");
    String early = "sessionInitStatement=SELECT age('3'::xid), pg_sleep(0.02)";
    try (Background unused =
        new Background(
            db,
            (connection, random) ->
                Schema.column(connection, "UPDATE t SET v = v + 1 WHERE n = 5"))) {
      assertThat(numbers(db.read(since, early))).containsExactly(5L);
    }
  }

  @Test
  void givesAllRowsOfAnAttachedPartitionOrOfATableThatHasTakenTheName() {
    db.run(
        """
        CREATE TABLE t (n int PRIMARY KEY) PARTITION BY RANGE (n);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (LIKE t INCLUDING ALL);
        CREATE TABLE other (LIKE t INCLUDING ALL);
        INSERT INTO t VALUES (1); INSERT INTO high VALUES (11); INSERT INTO other VALUES (21)""");
    String since = since(db);
    db.run("ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)");
    assertThat(numbers(db.read(since))).containsExactly(11L);
    db.run("DROP TABLE t", "ALTER TABLE other RENAME TO t");
    assertThat(numbers(db.read(since))).containsExactly(21L);
    String later = since(db);
    db.run("GRANT USAGE ON SCHEMA " + db.name() + " TO PUBLIC");
    assertThat(numbers(db.read(later))).isEmpty();
    db.run(
        "ALTER SCHEMA %1$s RENAME TO %1$s_live".formatted(db.name()), "CREATE SCHEMA " + db.name());
    assertThat(numbers(db.read(later, "dbtable=" + db.name() + "_live.t"))).containsExactly(21L);
    db.run("DROP SCHEMA " + db.name() + "_live CASCADE");
  }

  @Test
  void refusesATokenThatCannotTell() {
    db.numbers(1);
    for (String sample : List.of(SAMPLE, SECOND_SAMPLE)) {
      assertThat(error(() -> db.read("changedSince=" + sample)))
          .returns(Kind.CHANGED, EachBatchException::kind)
          .hasMessageContaining(
              "cannot tell what has changed: it is from another server or database, named shop. Read all rows once");
    }
    String json =
        new String(Base64.getUrlDecoder().decode(since(db).split("=", 2)[1].strip()), UTF_8);
    Map<String, String> edits =
        Map.of(
            json.replaceFirst("\"snapshot\":\"[^\"]*", "\"snapshot\":\"99999999:99999999:"),
                "shows an earlier moment",
            json.replace("\"version\":2", "\"version\":3"), "a later eachbatch made",
            json.replaceFirst("\"snapshot\":\"", "$0'"),
                "give the whole text of a snapshot's token",
            json.substring(0, 40), "give the whole text of a snapshot's token");
    edits.forEach(
        (edited, message) ->
            assertThat(
                    failure(
                        () ->
                            db.read(
                                "changedSince="
                                    + Base64.getUrlEncoder()
                                        .encodeToString(edited.getBytes(UTF_8)))))
                .contains(message));
  }

  @Test
  void refusesWhatHasNoXminAndWhatIsNoRead() {
    db.numbers(1);
    String since = since(db);
    String role = db.role("secret");
    db.run("CREATE VIEW shown AS TABLE t", "GRANT SELECT (n) ON t TO PUBLIC");
    assertThat(failure(() -> db.read(since, "dbtable=shown")))
        .contains("Name an ordinary or a partitioned table");
    assertThat(error(() -> db.read(since, role)))
        .returns(Kind.PERMISSION, EachBatchException::kind)
        .hasMessageContaining("Ask for GRANT SELECT ON");
    assertThat(failure(() -> db.table(since).backfill("b").set("v = 1").run()))
        .startsWith("A backfill cannot use changedSince");
    assertThat(
            failure(
                () ->
                    db.read()
                        .write()
                        .format("eachbatch")
                        .options(db.options(since))
                        .mode("append")
                        .save()))
        .startsWith("A write cannot use changedSince");
    assertThat(failure(() -> Exports.of(db, since)))
        .startsWith("A whole database cannot have the option changedSince");
  }

  @Test
  void aStandbyServesUntilItIsPromoted(@TempDir Path data) throws Exception {
    try (Cluster primary = new Cluster(data.resolve("primary"));
        Cluster standby = primary.standby(data.resolve("standby"));
        Schema own = new Schema(primary.url());
        Connection replica = DriverManager.getConnection(standby.url())) {
      own.numbers(10);
      String since = since(own);
      own.run("UPDATE t SET v = 1 WHERE n = 3");
      primary.awaitReplay(standby);
      String[] options = {since, "url=" + standby.url(), "dbtable=" + own.name() + ".t"};
      Dataset<Row> planned = own.read(options);
      assertThat(numbers(planned)).containsExactly(3L);
      Schema.column(replica, "SELECT pg_promote()");
      assertThat(error(() -> own.read(options)))
          .returns(Kind.CHANGED, EachBatchException::kind)
          .hasMessageContaining("another timeline");
      assertThat(error(planned::collectAsList))
          .returns(Kind.CHANGED, EachBatchException::kind)
          .hasMessageContaining("another timeline");
    }
  }
}
