package dev.eachbatch.it.stream;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.it.fixture.Database;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the ways in which a row can fall behind a stream's checkpoint. */
class StreamKeysIT extends InSchema {
  /** A checkpoint in format version 1, after the key 10. */
  private static final String VERSION_1 =
      "{\"version\":1,\"table\":\"%s.t\",\"key\":\"n\",\"values\":[\"10\"],\"after\":true}";

  /** A checkpoint in format version 2, after the keys 1 to 3. */
  private static final String VERSION_2 =
      """
      {"version":2,"table":"%s.t","key":"n","values":["3"],"after":true,"oid":%d,"order":"<","trail":{\
      "startAfter":null,"rows":223132457,"hashes":[396320466,375207141,337349308],"hashedFrom":null,"types":"int4",\
      "count":3,"countedFrom":null,"xmin":750,"sequence":null}}""";

  /** A checkpoint in format version 3, which adds the columns' types. */
  private static final String VERSION_3 =
      VERSION_2
          .replace("\"version\":2", "\"version\":3")
          .replace("null}}", "null},\"types\":{\"n\":\"int\",\"v\":\"int\"}}");

  @TempDir Path directory;

  @Test
  void aLaterUpdateInTheCheckpointsSecondArrives() throws Exception {
    db.run(
        """
        CREATE TABLE t (n int PRIMARY KEY, updated_at timestamp(0) NOT NULL DEFAULT '2020-01-01');
        CREATE INDEX ON t (updated_at, n);
        INSERT INTO t SELECT generate_series(1, 30)""");
    StreamingQuery query =
        StreamIT.start(
            db,
            directory,
            Trigger.ProcessingTime(10),
            "key=updated_at, n",
            "startAfter=2021-01-01, 0");
    query.processAllAvailable();
    for (int n = 30; n > 0; n--) {
      db.run("UPDATE t SET updated_at = now() WHERE n = " + n, "SELECT pg_sleep(0.07)");
    }
    query.stop();
    assertEachOnce(export("key=updated_at, n"), 30);
  }

  /** The second transaction shares the first one's now(), yet begins only when that has ended. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void twoTransactionsInOneMessageAreBothAwaited(boolean superuser) throws Exception {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, at timestamptz NOT NULL DEFAULT now()); CREATE INDEX ON t (at, n)");
    String login = superuser ? "url=" + db.url() : db.role("pw");
    db.run("GRANT SELECT ON t TO PUBLIC", "SELECT pg_advisory_lock(1), pg_advisory_lock(2)");
    try (Connection writer =
        DriverManager.getConnection(Database.with(db.url(), "preferQueryMode=simple"))) {
      CompletableFuture<?> message =
          CompletableFuture.runAsync(
              () ->
                  Schema.column(
                      writer,
                      "BEGIN; SELECT pg_advisory_xact_lock(1); COMMIT; BEGIN; SELECT pg_advisory_xact_lock(2); INSERT INTO t VALUES (1); COMMIT"));
      await("it has begun", () -> db.number("SELECT count(*) FROM pg_locks WHERE NOT granted") > 0);
      db.run("INSERT INTO t VALUES (2)");
      StreamingQuery query =
          StreamIT.start(db, directory, Trigger.AvailableNow(), "key=at, n", login);
      for (int lock = 1; lock <= 2; lock++) {
        awaitPolls(query);
        db.run("SELECT pg_advisory_unlock(" + lock + ")");
      }
      message.get();
      query.awaitTermination();
    }
    assertEachOnce(export("key=at, n", login), 2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "SELECT 1 | TRUNCATE t RESTART IDENTITY; INSERT INTO t (v) SELECT generate_series(1, 3) | sequence",
        "SELECT 1 | TRUNCATE t RESTART IDENTITY; INSERT INTO t (v) SELECT generate_series(1, 300) | was restarted",
        "SELECT 1 | DELETE FROM t; SELECT setval('t_n_seq', 1); INSERT INTO t (v) VALUES (1) | sequence",
        "SELECT 1 | DROP TABLE t; CREATE TABLE t (n serial PRIMARY KEY, v int); INSERT INTO t (v) VALUES (1) | another table of that name",
        "INSERT INTO t VALUES (1000000) | INSERT INTO t (v) VALUES (1) | behind",
        "ALTER TABLE t ALTER n DROP DEFAULT; INSERT INTO t VALUES (1000000) | DELETE FROM t WHERE n = 99; INSERT INTO t VALUES (101) | behind",
        "DELETE FROM t WHERE n = 5 | INSERT INTO t VALUES (5) | behind"
      })
  void aRowBehindTheCheckpointIsAnError(String before, String after, String expected)
      throws Exception {
    serial();
    db.run(before);
    export();
    db.run(after);
    assertThat(failure(this::export)).contains(expected, "checkpoint", "new checkpointLocation");
  }

  @Test
  void withIndexWhereOnlyANewRowBehindTheCheckpointIsAnError() throws Exception {
    serial();
    db.run(
        "CREATE INDEX ON t (n) WHERE v > 50; INSERT INTO t VALUES (1000000, 99); GRANT SELECT ON t TO PUBLIC");
    String[] options = {db.role("pw"), "indexWhere=v > 50"};
    export(options);
    db.run("UPDATE t SET v = 99");
    assertThat(export(options).count()).isEqualTo(51);
    db.run("INSERT INTO t (v) VALUES (99)");
    assertThat(failure(() -> export(options))).contains("a row has appeared with the key 101");
  }

  @Test
  void anUpdateBehindATimeInTheFutureIsAnError() throws Exception {
    db.run(
        "CREATE TABLE t (n int, at timestamptz DEFAULT now(), PRIMARY KEY (at, n))",
        "INSERT INTO t VALUES (1, DEFAULT), (2, '2999-01-01')");
    assertEachOnce(export(), 2);
    db.run("UPDATE t SET at = now() WHERE n = 1");
    assertThat(failure(this::export)).contains("behind the checkpoint");
  }

  @Test
  void ordinaryUpkeepIsNoError() throws Exception {
    serial();
    assertEachOnce(export(), 100);
    int rows = 100;
    for (String upkeep :
        List.of(
            "UPDATE t SET v = 0; DELETE FROM t WHERE n % 7 = 0",
            "VACUUM FULL t",
            "ALTER TABLE t ALTER n TYPE bigint; ALTER SEQUENCE t_n_seq AS bigint; ALTER TABLE t ALTER n TYPE int",
            "ALTER SEQUENCE t_n_seq RESTART WITH 104",
            "TRUNCATE t")) {
      db.run(upkeep, "INSERT INTO t (v) VALUES (0)");
      assertEachOnce(export(), ++rows);
    }
  }

  @ParameterizedTest
  @CsvSource({"CACHE 20, CACHE above 1", "INCREMENT -1, counts down"})
  void aSequenceThatGivesLowKeysLateIsRefused(String definition, String expected) {
    serial();
    db.run("ALTER SEQUENCE t_n_seq " + definition);
    assertThat(failure(this::export)).contains("A stream cannot use", expected);
  }

  @Test
  void aCheckpointOfVersion1GoesOnAndADamagedOneDoesNot() throws Exception {
    db.numbers(10);
    export();
    String sample = VERSION_1.formatted(db.name());
    for (String values :
        List.of("\"values\":[],", "\"values\":[\"1\",\"2\"],", "\"values\":[null],", "")) {
      StreamIT.replaceCheckpoint(directory, sample.replace("\"values\":[\"10\"],", values));
      assertThat(failure(this::export)).contains("The checkpoint is damaged");
    }
    StreamIT.replaceCheckpoint(directory, sample);
    db.run("INSERT INTO t VALUES (11)");
    assertEachOnce(export(), 11);
  }

  @Test
  void aCheckpointOfVersion2GoesOnWithItsFingerprint() throws Exception {
    db.numbers(3);
    export();
    String sample = VERSION_2.formatted(db.name(), db.number("SELECT 't'::regclass::oid"));
    for (String field : List.of("oid", "trail", "hashes", "count")) {
      StreamIT.replaceCheckpoint(directory, sample.replace("\"" + field + "\"", "\"lost\""));
      assertThat(failure(this::export)).contains("The checkpoint is damaged");
    }
    StreamIT.replaceCheckpoint(directory, sample);
    db.run("INSERT INTO t VALUES (0), (4)");
    assertThat(failure(this::export)).contains("a row has appeared with the key 0");
    db.run("DELETE FROM t WHERE n = 0");
    assertEachOnce(export(), 4);
  }

  @Test
  void aCheckpointOfVersion3KeepsItsTypes() throws Exception {
    db.numbers(3);
    export();
    String sample = VERSION_3.formatted(db.name(), db.number("SELECT 't'::regclass::oid"));
    StreamIT.replaceCheckpoint(directory, sample.replace("\"types\":{", "\"lost\":{"));
    assertThat(failure(this::export)).contains("The checkpoint is damaged");
    StreamIT.replaceCheckpoint(directory, sample);
    db.run("ALTER TABLE t ALTER v TYPE numeric, ADD more text", "INSERT INTO t VALUES (4)");
    assertThat(failure(this::export))
        .contains("v from int to decimal(38,18)", "customSchema=\"v int\"");
    assertEachOnce(export("customSchema=v int"), 4);
  }

  @Test
  void aNumericThatNeedsAnotherDecimalIsNotChangedUnasked() throws Exception {
    db.run("CREATE TABLE t (n int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, 1)");
    export();
    db.run("INSERT INTO t VALUES (2, 1 / 3.0)");
    String keeping = "v decimal(38,18) COMMENT 'exact'";
    assertThat(failure(this::export))
        .contains("v from decimal(38,18) to decimal(38,20)", "customSchema=\"" + keeping + "\"");
    assertThat(failure(() -> export("customSchema=" + keeping)))
        .as("1/3 is not rounded to fit")
        .contains("0.33333333333333333333");
    assertEachOnce(export("customSchema=v DECIMAL(38,20)"), 2);

    db.run("DELETE FROM t WHERE n = 2; INSERT INTO t VALUES (3, 0.5)");
    assertEachOnce(export("customSchema=v DECIMAL(38,20) COMMENT 'exact'"), 3);
    assertThat(failure(() -> export("customSchema=v DECIMAL(10,2) COMMENT 'exact'")))
        .contains("as an exact decimal(10,2)");
  }

  @Test
  void anOlderCheckpointHadTheTimestampsOfItsTime() throws Exception {
    db.numbers(3);
    db.run(
        "ALTER TABLE t ADD at timestamp, ADD times time[], ADD instant timestamptz, ADD amount numeric");
    export();
    StreamIT.replaceCheckpoint(
        directory, VERSION_2.formatted(db.name(), db.number("SELECT 't'::regclass::oid")));
    db.run("INSERT INTO t VALUES (4)");
    assertThat(failure(this::export))
        .contains(
            ": at from timestamp to timestamp_ntz, times from array<timestamp> to array<timestamp_ntz>. ",
            "preferTimestampNTZ=false");
    assertEachOnce(export("preferTimestampNTZ=false"), 4);
    assertThat(failure(this::export))
        .as("the option is still needed")
        .contains("at from timestamp to");
  }

  @Test
  void rowsUpToStartAfterMayComeAndGo() throws Exception {
    db.run("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)");
    export("startAfter=0");
    db.run("INSERT INTO t VALUES (0), (2)");
    assertEachOnce(export(), 2);
  }

  private void serial() {
    db.run(
        "CREATE TABLE t (n serial PRIMARY KEY, v int); INSERT INTO t (v) SELECT generate_series(1, 100)");
  }

  private Dataset<Row> export(String... options) throws Exception {
    return StreamIT.export(db, directory, options);
  }

  private void awaitPolls(StreamingQuery query) {
    Set<String> polls = new HashSet<>();
    await(
        "the stream has looked several times",
        () -> {
          polls.addAll(
              db.column(
                  "SELECT query_start FROM pg_stat_activity WHERE application_name LIKE 'eachbatch % stream' AND state = 'idle'"));
          return polls.size() > 8 || !query.isActive();
        });
  }
}
