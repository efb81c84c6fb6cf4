package dev.eachbatch.it.copy;

import static dev.eachbatch.it.copy.Exports.assertCopied;
import static dev.eachbatch.it.copy.Exports.assertTidy;
import static dev.eachbatch.it.copy.Exports.bare;
import static dev.eachbatch.it.copy.Exports.copy;
import static dev.eachbatch.it.copy.Exports.files;
import static dev.eachbatch.it.copy.Exports.summary;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.numbers;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.Report;
import dev.eachbatch.Report.State;
import dev.eachbatch.Snapshot;
import dev.eachbatch.it.copy.lake.Lake;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.it.fixture.Schema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Optional;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A second export keeps what it can prove unchanged, and nothing else. */
class RefreshIT extends InSchema {
  @TempDir Path dir;

  private Report export(Database database) {
    return database.export(dir.toString());
  }

  @Test
  void onlyThePartsThatChangedMove() throws IOException {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, v int) WITH (fillfactor = 80, autovacuum_enabled = off); INSERT INTO t SELECT generate_series(1, 20000), 0; ANALYZE t",
        "CREATE TABLE gone AS SELECT 1 AS n");
    Database database = Exports.of(db, "batchRows=200");
    long parts = export(database).tables().get(1).parts();
    assertThat(parts).isGreaterThan(6);
    List<String> before = files(dir);
    db.run(
        "VACUUM FREEZE t",
        "CREATE INDEX ON t (v)",
        "SELECT n FROM t FOR UPDATE",
        "BEGIN; DELETE FROM t WHERE n = 5; ROLLBACK");
    assertThat(summary(export(database)))
        .containsExactly("gone UNCHANGED 1 0", "t UNCHANGED 20000 0");
    assertThat(files(dir)).isEqualTo(before);

    db.run("DELETE FROM t WHERE n = 1; DROP TABLE gone");
    Report deleted = export(database);
    assertThat(deleted.tables().get(0).movedParts()).isEqualTo(1);
    assertThat(summary(deleted).get(1)).isEqualTo("gone REMOVED 0 0");
    assertThat(dir.resolve(db.name() + ".gone")).doesNotExist();

    db.run("INSERT INTO t SELECT generate_series(20001, 26000), 0");
    assertThat(export(database).tables().get(0).movedRows()).isBetween(6000L, 9000L);
    assertCopied(db, dir, "t");

    db.run("DELETE FROM t WHERE n > 9000", "VACUUM t");
    assertThat(export(database).tables().get(0).movedParts()).isEqualTo(1);
    assertCopied(db, dir, "t");
    assertTidy(dir);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "UPDATE t SET v = 9 WHERE n = 3",
        "DELETE FROM t WHERE n = 3; INSERT INTO t (n) VALUES (-1)",
        "ALTER TABLE t ADD more int DEFAULT 4",
        "ALTER TABLE t DROP w, ADD w int DEFAULT 8",
        "ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v; ALTER TABLE t RENAME x TO w",
        "ALTER TABLE t ALTER v TYPE int USING v + 1",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'x'; ALTER TYPE mood RENAME VALUE 'sad' TO 'ok'; ALTER TYPE mood RENAME VALUE 'x' TO 'sad'",
        "ALTER TABLE t DETACH PARTITION high",
        "ALTER TABLE t ATTACH PARTITION spare FOR VALUES FROM (200) TO (300)",
        "ALTER TABLE t DETACH PARTITION high; ALTER TABLE high DROP w, ADD w int DEFAULT 8; ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (50) TO (200)",
        "ALTER TABLE t RENAME TO x; ALTER TABLE twin RENAME TO t",
        "TRUNCATE low",
        "DELETE FROM t WHERE n = 1; CLUSTER low USING low_pkey"
      })
  void aChangeIsNotMissed(String change) {
    db.run(
        """
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        CREATE TABLE t (n int PRIMARY KEY, mood mood, v int, w int) PARTITION BY RANGE (n);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (50);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (50) TO (200);
        CREATE TABLE spare (LIKE t);
        INSERT INTO t SELECT generate_series(1, 100), 'ok', 1, 2;
        INSERT INTO spare VALUES (200, 'ok', 1, 2);
        CREATE TABLE twin AS SELECT n, mood, w AS v, v AS w FROM t""");
    Database database = bare(db, "replaceChoices=" + change.contains("twin")).include("t");
    export(database);
    db.run(change);
    assertThat(database.verify(dir.toString()).tables().get(0).state()).isEqualTo(State.CHANGED);
    assertThat(export(database).tables().get(0).state()).isEqualTo(State.WRITTEN);
    assertCopied(db, dir, "t");
  }

  @Test
  void aTypeThatPrintsOtherThingsIsWatched() {
    db.run(
        "CREATE TYPE pair AS (a int, b int); CREATE TABLE t AS SELECT (1, 2)::pair AS p; CREATE TABLE named AS SELECT 't'::regclass AS r; CREATE TABLE other ()",
        "UPDATE named SET r = 'other'");
    export(Exports.of(db));
    db.run(
        "ALTER TYPE pair DROP ATTRIBUTE b, ADD ATTRIBUTE b int; ALTER TABLE other RENAME TO renamed");
    export(Exports.of(db));
    assertThat(lines(copy(db, dir, "t").union(copy(db, dir, "named"))))
        .containsExactly("(1,)", "renamed");
  }

  @Test
  void aNewLabelOrANewColumnThatIsDroppedChangesNoPart() {
    db.run("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t AS SELECT 'ok'::mood AS mood");
    export(Exports.of(db));
    db.run("ALTER TYPE mood ADD VALUE 'sad'; ALTER TABLE t ADD more int DEFAULT 1");
    assertThat(summary(export(Exports.of(db).dropColumns("t.more"))))
        .containsExactly("t UNCHANGED 1 0");
  }

  @Test
  void aSavepointsRowThatCommitsLateIsNotMissed() throws SQLException {
    db.numbers(100);
    try (Connection open = db.connect()) {
      Schema.column(
          open, "BEGIN; SELECT pg_current_xact_id(); SAVEPOINT s; UPDATE t SET v = 7 WHERE n = 3");
      db.run("SELECT pg_current_xact_id()");
      export(Exports.of(db));
      Schema.column(open, "COMMIT");
    }
    export(Exports.of(db));
    assertCopied(db, dir, "t");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '~',
      value = {
        "n % 2 = 0 AND note LIKE 'a%' AND at > '2020-01-01'; UNCHANGED",
        "length(concat(md5(note), n)) > extract(day FROM at); UNCHANGED",
        "twice(n) > 2; UNCHANGED",
        "t.n > 2; UNCHANGED",
        "whole(t) > 2; WRITTEN",
        "at < now(); WRITTEN",
        "at::date <= current_date; WRITTEN",
        "at < 'tomorrow'; WRITTEN",
        "n IN (SELECT 2); WRITTEN",
        "n <> coalesce(current_setting('app.n', true), '0')::int; WRITTEN",
        "lies(n) > 0; WRITTEN",
        "n ### 1 > 0; WRITTEN",
        "age(xmin) >= 0; WRITTEN",
        "t::text <> ''; WRITTEN"
      })
  void sqlThatMayLookBeyondTheRowIsAlwaysRunAgain(String sql, State state) {
    db.run(
        """
        CREATE TABLE t AS SELECT generate_series(1, 9) AS n, 'a' AS note, timestamptz '2021-01-01' AS at;
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1;
        CREATE FUNCTION whole(t) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1.n';
        CREATE FUNCTION lies(a int, b int DEFAULT 0) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM pg_class) + a; END';
        CREATE OPERATOR ### (FUNCTION = lies, LEFTARG = int, RIGHTARG = int)""");
    Database filtered = Exports.of(db).where("t", sql);
    export(filtered);
    assertThat(export(filtered).tables().get(0).state()).isEqualTo(state);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "regexp_replace(email, '@.*', '') <> ''",
        "current_balance > 0",
        "email LIKE 'a%'",
        "split_part(email, '@', 2) = 'b'"
      })
  void sqlThatOnlyResemblesSuchSqlKeepsItsParts(String sql) {
    db.extension("pg_trgm");
    db.extension("citext");
    db.run("CREATE TABLE t AS SELECT 'a@b' AS email, 5 AS current_balance");
    Database filtered = Exports.of(db).where("t", sql);
    export(filtered);
    assertThat(summary(export(filtered))).containsExactly("t UNCHANGED 1 0");
  }

  @Test
  void otherChoicesOrAReplacedFunctionWriteItAgain() {
    db.run(
        "CREATE TABLE t AS SELECT 1 AS a, 2 AS b; CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 + 10");
    export(Exports.of(db).mask("t.a", "f(a)"));
    db.run("CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 + 20");
    export(Exports.of(db).mask("t.a", "f(a)"));
    assertThat(lines(copy(db, dir, "t"))).containsExactly("21 | 2");
    export(Exports.of(db, "replaceChoices=true").mask("t.b", "f(a)"));
    assertThat(lines(copy(db, dir, "t"))).containsExactly("1 | 21");
    export(Exports.of(db, "customSchema=a STRING", "replaceChoices=true"));
    assertThat(copy(db, dir, "t").schema().catalogString()).isEqualTo("struct<a:string,b:int>");
  }

  @Test
  void itCountsTheRowsThatLeaveTheCopy() {
    db.numbers(10);
    db.run("CREATE TABLE gone AS TABLE t; CREATE TABLE keyless AS SELECT n % 2 AS odd FROM t");
    export(Exports.of(db));
    db.run(
        "DELETE FROM t WHERE n < 4; INSERT INTO t SELECT generate_series(11, 20); UPDATE t SET v = 1 WHERE n = 5; DROP TABLE gone",
        "DELETE FROM keyless WHERE ctid IN ('(0,1)', '(0,3)'); INSERT INTO keyless VALUES (0), (0), (7)");
    Report report = export(Exports.of(db));
    assertThat(report.tables()).extracting(Report.Table::deletedRows).containsExactly(2L, 3L, 10L);
    assertThat(report.toString()).contains("rows deleted");
  }

  /** The restored server gives its new row the id of a transaction that the copy has seen end. */
  @Test
  void aServerThatWasRestoredFromItsDiskIsComparedByContent(@TempDir Path disks) throws Exception {
    try (Cluster cluster = new Cluster(disks.resolve("live"))) {
      Schema own = new Schema(cluster.url());
      own.numbers(10);
      own.run("CREATE TABLE still AS TABLE t");
      cluster.restart(data -> Cluster.copy(data, disks.resolve("saved")));
      BiConsumer<String, Integer> write =
          (sql, after) -> {
            try (Connection connection = own.connect()) {
              Schema.column(connection, sql);
              IntStream.range(0, after)
                  .forEach(i -> Schema.column(connection, "SELECT pg_current_xact_id()"));
            } catch (SQLException e) {
              throw new IllegalStateException(e);
            }
          };
      write.accept("SELECT 1", 20);
      export(Exports.of(own));
      Optional<String> namespace =
          Optional.of(Lake.ICEBERG)
              .filter(lake -> Lake.available())
              .map(lake -> lake.namespace(own));
      namespace.ifPresent(name -> Lake.of(own).sync(name));
      String token;
      try (Snapshot snapshot = EachBatch.snapshot(spark(), Exports.options(own))) {
        token = snapshot.token();
      }
      cluster.restart(
          data -> {
            Files.move(data, disks.resolve("lost"));
            Files.move(disks.resolve("saved"), data);
          });
      write.accept("UPDATE t SET v = 7 WHERE n = 1", 40);

      assertThat(summary(export(Exports.of(own))))
          .containsExactly("still UNCHANGED 10 0", "t WRITTEN 10 10");
      assertThat(numbers(copy(own, dir, "t").selectExpr("sum(v)"))).containsExactly(7L);
      assertThat(numbers(own.read("changedSince=" + token))).contains(1L);
      namespace.ifPresent(
          name ->
              assertThat(summary(Lake.of(own).sync(name)))
                  .containsExactly("still UNCHANGED 10 0", "t RELOADED 10 10"));
    }
  }

  @Test
  void anEarlierMomentIsNotTakenForALaterOne() {
    db.numbers(10);
    try (Snapshot early = EachBatch.snapshot(spark(), Exports.options(db))) {
      db.run("UPDATE t SET v = 1 WHERE n = 1");
      export(Exports.of(db));
      export(Exports.of(db, "snapshotId=" + early.id()));
    }
    assertThat(lines(copy(db, dir, "t").selectExpr("sum(v)"))).containsExactly("0");
  }

  @Test
  void aStandbyServesAndAPromotionWritesAllAgain(@TempDir Path data) throws Exception {
    try (Cluster primary = new Cluster(data.resolve("primary"));
        Cluster standby = primary.standby(data.resolve("standby"));
        Schema own = new Schema(primary.url())) {
      own.numbers(100);
      Database replica = Exports.of(own, "url=" + standby.url());
      export(Exports.of(own));
      primary.awaitReplay(standby);
      assertThat(summary(export(replica))).containsExactly("t UNCHANGED 100 0");
      try (Connection promoted = DriverManager.getConnection(standby.url())) {
        Schema.column(promoted, "SELECT pg_wal_replay_pause()");
        Schema.await(
            "replay has paused",
            () ->
                Schema.column(promoted, "SELECT pg_get_wal_replay_pause_state()")
                    .contains("paused"));
        own.run("UPDATE t SET v = 0 WHERE n = 2");
        export(Exports.of(own));
        assertThat(failure(() -> export(replica))).contains("is ahead of this standby");
        Schema.column(promoted, "SELECT pg_promote()");
        own.run("UPDATE t SET v = 1 WHERE n = 1");
        export(Exports.of(own));
        // The promoted server hands the same transaction ids out again.
        for (int i = 0; i < 20; i++) {
          Schema.column(promoted, "SELECT pg_current_xact_id()");
        }
      }
      export(replica);
      assertThat(lines(copy(own, dir, "t").selectExpr("sum(v)"))).containsExactly("0");
      assertThat(failure(() -> export(bare(db)))).contains("is the export of another database");
    }
  }
}
