package dev.eachbatch.it.copy.parquet;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.manifest;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Progress;
import dev.eachbatch.Report;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A refresh proves small tables unchanged together, and with the result of checking each alone. */
class SmallTablesIT extends InSchema {
  /** A throttled job leaves every table to its tasks. */
  private static final String ONE_BY_ONE = "maxRowsPerSecond=100000000";

  private static final String WAITING =
      "wait_event_type = 'Lock' AND clock_timestamp() - query_start > '100ms'";

  @TempDir Path dir;

  private Report export(String... options) {
    return Exports.of(db, options).export(dir.toString());
  }

  @Test
  void theyCostFewerStatementsThanThereAreTables() throws IOException {
    for (int i = 0; i < 45; i++) {
      db.run("CREATE TABLE t%d AS SELECT generate_series(1, %d) AS n".formatted(i, i));
    }
    List<String> names = export().tables().stream().map(Report.Table::name).toList();
    List<Progress> progress = new ArrayList<>();
    Cost.reset(db);
    Report idle = Exports.of(db).onProgress(progress::add).export(dir.toString());
    assertThat(Cost.calls(db, db.name() + ".t")).isBetween(1L, 6L);
    assertThat(idle.tables()).allMatch(table -> table.state() == Report.State.UNCHANGED);
    assertThat(progress).containsExactly(new Progress(0, 1));

    db.run("UPDATE t30 SET n = 0 WHERE n = 1; DROP TABLE t9");
    Cost.reset(db);
    Report report = export();
    assertThat(Cost.calls(db, db.name() + ".t")).isLessThan(45);
    assertThat(report.tables()).extracting(Report.Table::name).isEqualTo(names);
    assertThat(summary(report))
        .filteredOn(line -> !line.contains("UNCHANGED"))
        .containsExactly("t30 WRITTEN 30 30", "t9 REMOVED 0 0");
    assertTidy(dir);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT 1",
        "UPDATE t SET v = 9 WHERE n = 3",
        "DELETE FROM t WHERE n = 3",
        "DELETE FROM t WHERE n = 3; INSERT INTO t (n) VALUES (-1)",
        "ALTER TABLE t ADD more int DEFAULT 4",
        "ALTER TABLE t DROP w",
        "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
        "ALTER TABLE t ALTER price TYPE numeric(12, 2)",
        "ALTER TABLE t ALTER list TYPE int[][]",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
        "ALTER TYPE mood RENAME TO temper",
        "ALTER TYPE pair DROP ATTRIBUTE b, ADD ATTRIBUTE b int",
        "ALTER TABLE t RENAME TO x; ALTER TABLE twin RENAME TO t; ALTER TABLE x RENAME TO twin",
        "CLUSTER t USING t_pkey",
        "CREATE TABLE heir () INHERITS (t); INSERT INTO heir (n) VALUES (0)",
        "CREATE TABLE \"Twin\" AS TABLE twin",
        "UPDATE \"Odd\" SET n = 2"
      })
  void aChangeHasTheSameOutcomeEitherWay(String change, @TempDir Path other) throws IOException {
    db.run(
        """
        CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (a int, b int);
        CREATE TABLE t (n int PRIMARY KEY, mood mood, v int, w int, price numeric(5, 2), p pair, list int[]);
        INSERT INTO t SELECT generate_series(1, 5), 'ok', 1, 2, 3, (4, 5)::pair;
        CREATE TABLE twin AS SELECT n, mood, w AS v, v AS w, price, p, list FROM t;
        CREATE TABLE cased AS SELECT 1 AS n, 2 AS "N"; CREATE TABLE "Odd" AS SELECT 1 AS n;
        CREATE TABLE "oDD" AS SELECT 1 AS n; CREATE TABLE third AS SELECT 1 / 3.0 AS n""");
    export("replaceChoices=true");
    Exports.of(db, ONE_BY_ONE).export(other.toString());
    db.run(change);
    Report together = export("replaceChoices=true");
    Report alone = Exports.of(db, ONE_BY_ONE, "replaceChoices=true").export(other.toString());
    assertThat(together.toString()).isEqualTo(alone.toString());
    assertThat(entries(dir)).isEqualTo(entries(other));
    assertThat(Exports.of(db).verify(dir.toString()).equal()).isTrue();
  }

  private static String entries(Path export) throws IOException {
    JsonNode tables = manifest(export).get("tables");
    return tables.toPrettyString().replaceAll("-\\p{XDigit}{16}\\.parquet", "");
  }

  /** After each migration, the snapshot shows as many old rows under the name as the copy has. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "0 | TRUNCATE t",
        "0 | ALTER TABLE t ALTER n TYPE bigint",
        "0 | ALTER TABLE t RENAME TO x; ALTER TABLE twin RENAME TO t",
        "2 | ALTER TABLE t RENAME TO x; ALTER TABLE twin RENAME TO t"
      })
  void aMigrationAfterTheSnapshotHidesNoChange(int rows, String migration) {
    db.run(
        "CREATE TABLE t AS SELECT generate_series(1, %d) AS n".formatted(rows),
        "CREATE TABLE twin AS TABLE t");
    bare(db).include("t").export(dir.toString());
    db.run("INSERT INTO t VALUES (7)");
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(db))) {
      db.run(migration);
      Database earlier = bare(db, "snapshotId=" + snapshot.id()).include("t");
      assertThat(failure(() -> earlier.export(dir.toString())))
          .containsAnyOf("as the job began", "while the snapshot was in use");
    }
  }

  @Test
  void aRowThatAnEarlierSnapshotHasIsNotMissed() {
    db.numbers(3);
    export();
    db.run("INSERT INTO t VALUES (7)");
    try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(db))) {
      db.run("DELETE FROM t WHERE n = 7");
      assertThat(summary(export("snapshotId=" + snapshot.id()))).containsExactly("t WRITTEN 4 4");
    }
    assertThat(summary(export())).containsExactly("t WRITTEN 3 3");
  }

  @Test
  void anotherOptionOrZoneIsNotMissed() {
    db.run(
        "CREATE TABLE t AS SELECT 1::numeric(50, 2) AS n",
        "CREATE TABLE spans AS SELECT tstzrange('2020-01-01 00:00Z', NULL) AS span");
    export();
    export("wideNumeric=string");
    assertThat(copy(db, dir, "t").schema().catalogString()).isEqualTo("struct<n:string>");
    String role = db.role("secret");
    db.run("GRANT SELECT ON t, spans TO %s_reader".formatted(db.name()));
    for (String zone : List.of("Asia/Tokyo", "UTC")) {
      db.run("ALTER ROLE %s_reader SET timezone = '%s'".formatted(db.name(), zone));
      export(role, "ApplicationName=" + zone);
    }
    assertThat(lines(copy(db, dir, "spans"))).containsExactly("[\"2020-01-01 00:00:00+00\",)");
  }

  @Test
  void aDamagedFileIsWrittenAgain() throws IOException {
    db.numbers(3);
    export();
    Path file = dir.resolve(files(dir).get(1));
    byte[] bytes = Files.readAllBytes(file);
    bytes[20] ^= 1;
    Files.write(file, bytes);
    assertThat(summary(export())).containsExactly("t WRITTEN 3 3");
    assertCopied(db, dir, "t");
  }

  @Test
  void noTableIsHeldWhileAnotherIsAwaited() throws SQLException {
    db.run("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS TABLE a");
    export("lockTimeout=0");
    CompletableFuture<Report> refresh;
    try (Connection migration = db.connect()) {
      Schema.column(migration, "BEGIN; LOCK b");
      refresh = CompletableFuture.supplyAsync(() -> export("lockTimeout=0"));
      Schema.await("the refresh waits", () -> db.backends(WAITING) > 0);
      Schema.column(migration, "LOCK a NOWAIT; COMMIT");
    }
    assertThat(summary(refresh.join())).containsExactly("a UNCHANGED 1 0", "b UNCHANGED 1 0");
  }

  @Test
  void aLockedTableSlowsOnlyItsOwnGroup() throws SQLException {
    for (int i = 10; i < 30; i++) {
      db.run("CREATE TABLE a%d AS SELECT 1 AS n".formatted(i));
    }
    db.run("CREATE TABLE z AS SELECT 1 AS n");
    export("lockTimeout=0");
    CompletableFuture<Report> refresh;
    try (Connection migration = db.connect()) {
      Schema.column(migration, "BEGIN; LOCK a10");
      refresh = CompletableFuture.supplyAsync(() -> export("lockTimeout=0"));
      Schema.await("the refresh waits", () -> db.backends(WAITING) > 0);
      Schema.column(migration, "DROP TABLE z; COMMIT");
    }
    assertThat(summary(refresh.join()))
        .as("z was done before the wait")
        .contains("z UNCHANGED 1 0");
  }

  @Test
  void anOperatorsCancelStopsTheCheckOfTheRows() {
    db.numbers(3);
    new Gate(db).open();
    // A connection's first query of the table computes the index's constant.
    db.run("ALTER FUNCTION gate IMMUTABLE; CREATE INDEX ON t (v) WHERE (n > 0) = gate()");
    export();
    try (Gate gate = new Gate(db)) {
      db.run("ALTER FUNCTION gate IMMUTABLE");
      CompletableFuture<String> refresh =
          CompletableFuture.supplyAsync(() -> failure(() -> export("ApplicationName=new")));
      gate.awaitArrival();
      db.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE " + Gate.WAITING);
      gate.open();
      assertThat(refresh.join()).contains("Cannot check the small tables");
    }
  }

  @Test
  void anOperatorsCancelStopsTheLookAtTheCatalog() throws SQLException {
    db.numbers(3);
    CompletableFuture<String> export;
    try (Connection migration = db.connect()) {
      Schema.column(migration, "BEGIN; LOCK t");
      export = CompletableFuture.supplyAsync(() -> failure(() -> export("lockTimeout=0")));
      Schema.await("the export waits", () -> db.backends(WAITING) > 0);
      db.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE " + WAITING);
    }
    assertThat(export.join()).contains("Cannot describe the tables");
  }
}
