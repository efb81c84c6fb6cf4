package dev.eachbatch.it.stream;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

public class StreamIT extends InSchema {
  @TempDir Path directory;

  public static StreamingQuery start(Schema db, Path directory, Trigger trigger, String... options)
      throws Exception {
    return spark()
        .readStream()
        .format("eachbatch")
        .options(db.options(options))
        .load()
        .writeStream()
        .trigger(trigger)
        .option("checkpointLocation", directory.resolve("checkpoint").toString())
        .start(directory.resolve("out").toString());
  }

  /** Runs the stream to its end, and returns all rows that it has written so far. */
  public static Dataset<Row> export(Schema db, Path directory, String... options) throws Exception {
    start(db, directory, Trigger.AvailableNow(), options).awaitTermination();
    return exported(directory);
  }

  /** Replaces the end offset of the first micro-batch with this JSON. */
  static void replaceCheckpoint(Path directory, String json) throws IOException {
    Path offsets = directory.resolve("checkpoint/offsets/0");
    Files.deleteIfExists(offsets.resolveSibling(".0.crc"));
    String written = Files.readString(offsets);
    Files.writeString(offsets, written.substring(0, written.lastIndexOf('\n') + 1) + json);
  }

  private static Dataset<Row> exported(Path directory) {
    return spark().read().schema("n int").parquet(directory.resolve("out").toString());
  }

  @Test
  void readsInMicroBatchesAndLaterOnlyWhatIsNew() throws Exception {
    db.numbers(100);
    StreamingQuery first =
        start(db, directory, Trigger.AvailableNow(), "maxRowsPerTrigger=40", "batchRows=15");
    first.awaitTermination();
    assertThat(Arrays.stream(first.recentProgress()).map(progress -> progress.numInputRows()))
        .containsExactly(40L, 40L, 20L);
    assertEachOnce(export(db, directory), 100);
    db.run("DELETE FROM t WHERE n > 90");
    assertEachOnce(export(db, directory), 100);
    db.run("INSERT INTO t SELECT generate_series(101, 105)");
    StreamingQuery later = start(db, directory, Trigger.AvailableNow());
    later.awaitTermination();
    assertThat(later.lastProgress().numInputRows()).isEqualTo(5);
    assertEachOnce(exported(directory), 105);
  }

  @Test
  void anOrdinaryTriggerFollowsAnEmptyTableAndStopsCleanly() throws Exception {
    db.numbers(0);
    StreamingQuery query = start(db, directory, Trigger.ProcessingTime(50));
    for (int rows = 10; rows <= 30; rows += 10) {
      db.run("INSERT INTO t SELECT generate_series(%d, %d)".formatted(rows - 9, rows));
      query.processAllAvailable();
      assertEachOnce(exported(directory), rows);
    }
    query.stop();
    assertThat(query.exception().isEmpty()).isTrue();
    await("no backend is left", () -> db.backends("true") == 0);
  }

  /**
   * The slow transaction draws its key or its now(), and writes only after a later row is visible.
   */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      value = {
        "key=id | SELECT nextval('t_id_seq') | INSERT INTO t VALUES (2, currval('t_id_seq')); COMMIT",
        "key=updated_at, id | SELECT 1 | INSERT INTO t VALUES (2); COMMIT",
        "key=id | INSERT INTO t VALUES (2); PREPARE TRANSACTION 'late' | COMMIT PREPARED 'late'"
      })
  void aRowCommittedLateIsNotLost(String key, String before, String after) throws Exception {
    assumeTrue(!before.contains("PREPARE") || db.number("SHOW max_prepared_transactions") > 0);
    db.run(
        "CREATE TABLE t (n int, id serial PRIMARY KEY, updated_at timestamptz NOT NULL DEFAULT now()); CREATE INDEX ON t (updated_at, id)",
        "INSERT INTO t VALUES (1)");
    String login = db.role("pw");
    db.run("GRANT SELECT ON t TO " + db.name() + "_reader");
    try (Connection slow = db.connect()) {
      Schema.column(slow, "BEGIN; " + before);
      db.run("INSERT INTO t VALUES (3)");
      StreamingQuery query = start(db, directory, Trigger.AvailableNow(), key, login);
      Set<String> polls = new HashSet<>();
      await(
          "the stream has looked several times",
          () -> {
            polls.addAll(
                db.column(
                    "SELECT query_start FROM pg_stat_activity WHERE application_name LIKE 'eachbatch % stream'"));
            return polls.size() > 8 || !query.isActive();
          });
      Schema.column(slow, after);
      query.awaitTermination();
    }
    assertEachOnce(export(db, directory, key, login), 3);
  }

  @Test
  void aSequenceKeyDoesNotWaitForReaders() throws Exception {
    db.run(
        "CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY PRIMARY KEY); INSERT INTO t DEFAULT VALUES");
    try (Connection reader = db.connect()) {
      Schema.column(reader, "BEGIN; TABLE t");
      assertEachOnce(export(db, directory), 1);
    }
  }

  @Test
  void settleTimeCoversAKeyDrawnOutsideATransaction() throws Exception {
    db.run("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (2)");
    StreamingQuery query = start(db, directory, Trigger.AvailableNow(), "settleTime=1 hour");
    assertThat(query.awaitTermination(1500)).isFalse();
    query.stop();
    assertThat(query.exception().isEmpty()).isTrue();
    db.run("INSERT INTO t VALUES (1)");
    assertEachOnce(export(db, directory, "settleTime=100ms"), 2);
  }

  @Test
  void startAfter() throws Exception {
    db.run(
        "CREATE TABLE t (n int, day date, PRIMARY KEY (day, n)); INSERT INTO t SELECT g, date '2030-01-01' + g / 3 FROM generate_series(1, 9) g");
    assertThat(failure(() -> export(db, directory, "startAfter=2030-01-02")))
        .contains("a value for each column of the key (day, n)");
    assertThat(failure(() -> export(db, directory, "startAfter=soon, 4")))
        .contains("Option startAfter is \"soon, 4\": invalid input syntax");
    assertThat(numbers(export(db, directory, "startAfter=('2030-01-02', 4)", "where=n <> 7")))
        .containsExactlyInAnyOrder(5L, 6L, 8L, 9L);
  }

  @Test
  void theCheckpointHasAVersionAndIsTiedToTableAndKey() throws Exception {
    db.numbers(10);
    db.run("CREATE INDEX ON t (v, n); CREATE TABLE other (LIKE t INCLUDING ALL)");
    assertEachOnce(export(db, directory), 10);
    Path offsets = directory.resolve("checkpoint/offsets/0");
    String written = Files.readString(offsets);
    assertThat(written)
        .contains(
            "{\"version\":3,\"table\":\"%s.t\",\"key\":\"n\",\"values\":[\"10\"],\"after\":true,"
                .formatted(db.name()));
    assertThat(failure(() -> export(db, directory, "key=v, n")))
        .contains("The checkpoint is for table", "not for " + db.name() + ".t with key (v, n)");
    assertThat(failure(() -> export(db, directory, "dbtable=other")))
        .contains("not for " + db.name() + ".other");

    replaceCheckpoint(directory, "{\"version\":4,\"more\":0}");
    assertThat(failure(() -> export(db, directory))).contains("format version 4");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "key=n DESC | it is descending",
        "key=code | it can be NULL",
        "key=v | it is not unique",
        "snapshot=true | a snapshot is one moment",
        "strategy=pages | new rows land on any page",
        "distinctKeys=true | cannot use distinctKeys",
        "query=TABLE t | only a table's catalog can prove a key unique"
      })
  void refusesWhatCouldLoseRows(String option, String reason) {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, code int UNIQUE, v int NOT NULL); CREATE INDEX ON t (v)");
    assertThat(failure(() -> export(db, directory, option))).contains(reason);
  }

  @Test
  void aKeyWhoseNewRowsDoNotComeLastIsRefused(@TempDir Path out) {
    db.run("CREATE TABLE t (tenant int, n serial, PRIMARY KEY (tenant, n))");
    assertThat(failure(() -> export(db, out))).contains("only n grows");
  }
}
