package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.Snapshot;
import dev.eachbatch.cli.Main;
import dev.eachbatch.it.copy.Exports;
import dev.eachbatch.it.fixture.Cluster;
import dev.eachbatch.it.fixture.CrashingFileSystem;
import dev.eachbatch.it.fixture.Gate;
import dev.eachbatch.it.fixture.Schema;
import dev.eachbatch.it.fixture.Sparks;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.SQLException;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.commons.lang3.StringUtils;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests what a sync does with the tables that it finds, and what verify says of them. */
class NamespaceIT extends InLake {
  private final Lake lake = Lake.ICEBERG;

  @Test
  void refusesToLoseDataAndGoesOnWithTheOtherTables() {
    for (String table : List.of("extended", "fine", "invalid")) {
      db.run(
          "CREATE TABLE %1$s (n int PRIMARY KEY, v numeric(6, 2)); INSERT INTO %1$s VALUES (1, 1.25), (2, 0)"
              .formatted(table));
    }
    lake.sync(db);
    lake.sql(db, "ALTER TABLE #.extended ADD COLUMN mine INT");
    db.run(
        """
        UPDATE extended SET v = 0;
        DELETE FROM fine WHERE n = 2; UPDATE invalid SET v = 'NaN' WHERE n = 1;
        CREATE TABLE unborn AS SELECT 'NaN'::numeric AS v""");
    String narrow = "customSchema=(invalid|unborn).v DECIMAL(6,2)";
    String copies = lake.namespace(db);
    assertThatThrownBy(() -> lake.sync(db, narrow))
        .isInstanceOfSatisfying(
            EachBatchException.class,
            error ->
                assertThat(error.kind() + " " + error.table().orElseThrow())
                    .isEqualTo(Kind.CONFIGURATION + " " + db.name() + ".extended"))
        .hasMessageContainingAll(
            copies
                + ".extended has columns that "
                + db.name()
                + ".extended lacks and that no sync has made: mine.",
            "NaN",
            "The other table is current.");
    lake.assertCopied(db, "fine");
    assertThat(
            lines(
                lake.sql(
                    db,
                    "SELECT sum(v) FROM (SELECT n, v FROM #.extended UNION ALL TABLE #.invalid)")))
        .containsExactly("2.50");
    assertThat(Lake.spark().catalog().tableExists(copies + ".unborn")).isFalse();

    lake.sql(db, "ALTER TABLE #.extended DROP COLUMN mine");
    db.run("DROP TABLE invalid, unborn");
    assertThat(Lake.of(db).sync(copies).notes())
        .containsExactly(
            copies
                + ".invalid is no longer kept current, since "
                + db.name()
                + ".invalid is gone or excluded. Drop it when you no longer need its rows.");
    lake.assertCopied(db, "extended");
  }

  @Test
  void goesOnPastATableThatCannotBePlanned() {
    db.numbers(1);
    db.run("CREATE TABLE odd AS SELECT now() AS n");
    assertThat(failure(() -> lake.sync(db, "customSchema=odd.n BIGINT")))
        .endsWith("has failed for " + db.name() + ".odd. The other table is current.");
  }

  @Test
  void makesNoCopyInTheFolderOfANamespace() {
    db.numbers(1);
    lake.sql(db, "CREATE TABLE #.t.mine (n INT) USING iceberg");
    assertThat(failure(() -> lake.sync(db)))
        .startsWith(lake.namespace(db) + ".t is a namespace with tables");
  }

  @Test
  void namesCopiesAfterTheirSchemasWhenThereAreSeveral() throws SQLException {
    db.numbers(1);
    lake.sync(db);
    try (Schema other = new Schema()) {
      other.numbers(2);
      other.run("CREATE TABLE \"a/b\" (n int)", "CREATE TABLE \"a.b\" (n int)");
      assertThat(failure(() -> Lake.of(other, "replaceChoices=true").sync(lake.namespace(db))))
          .contains(
              ".t is the copy of another source: " + db.name() + ".t in",
              "would have the same copy");
      Lake.of(db, "replaceChoices=true").include(other.name() + ".t").sync(lake.namespace(db));
      assertThat(lines(lake.sql(db, "SHOW TABLES IN #").select("tableName")))
          .containsExactlyInAnyOrder("t", other.name() + "_t");
    }
  }

  @Test
  void saysWhatIsWrongWithANamespace() {
    Map.of(
            "/data/lake",
            "give a catalog and a namespace",
            "lake",
            "lake is a catalog. Give a namespace in it",
            "lkae.shop",
            "Spark has no catalog \"lkae\"")
        .forEach(
            (name, message) ->
                assertThat(failure(() -> Lake.bare(db).sync(name))).contains(message));
    assertThat(failure(() -> Exports.bare(db).sync("shop")))
        .startsWith("The catalog spark_catalog is neither Iceberg's nor Delta's.");
    assertThat(failure(() -> lake.verify(db))).endsWith("has no copy of this database.");
  }

  @Test
  void verifyTellsDamageFromChangeAndTheNextSyncRepairsIt() {
    for (String table : List.of("altered", "changed", "equal", "padded")) {
      db.run(
          "CREATE TABLE %1$s (n int PRIMARY KEY, v int, w int); INSERT INTO %1$s VALUES (1, 0), (2, 0), (3, 0)"
              .formatted(table));
    }
    Lake.of(db).mask("equal.v", "v + 1").sync(lake.namespace(db));
    lake.sql(db, "UPDATE #.altered SET v = NULL, w = 0 WHERE n = 2");
    lake.sql(db, "INSERT INTO #.padded VALUES (1, 0, NULL)");
    db.run(
        "UPDATE altered SET v = 1 WHERE n = 1",
        "UPDATE changed SET v = 1 WHERE n = 1",
        "DELETE FROM changed WHERE n = 3",
        "CREATE TABLE fresh (n int)");
    Report report = Lake.bare(db).verify(lake.namespace(db));
    assertThat(report.ok()).isFalse();
    assertThat(Lake.details(report))
        .containsExactly(
            "altered DAMAGED It lacks rows that the database has had since the last sync; see (n) = (2). The next sync loads it again.",
            "changed CHANGED Its rows have changed; see (n) = (1), (3).",
            "equal EQUAL Not compared, since verify was not given the mask: v.",
            "fresh CHANGED It is new.",
            "padded DAMAGED It has 4 rows, and the last sync left 3; see (n) = (1). The next sync loads it again.");
    assertThat(lake.verify(db).get(0)).startsWith("altered DAMAGED An earlier verify has found");
    lake.sql(db, "DELETE FROM #.changed WHERE n = 2");
    lake.sync(db, "replaceChoices=true");
    lake.assertCopied(db, "altered", "changed", "equal", "padded");
  }

  @Test
  void aSecondSyncIsRefusedAndTheFirstKeepsToItsConnections() throws Exception {
    db.numbers(10);
    IntStream.range(0, 3).forEach(i -> db.run("CREATE TABLE other_" + i + " AS TABLE t"));
    String slow = Gate.at(5).replace("where=", "");
    Gate gate = new Gate(db);
    Database gated = Lake.of(db, "maxConnections=2").where(db.name() + ".*", slow);
    CompletableFuture<Report> first =
        CompletableFuture.supplyAsync(() -> gated.sync(lake.namespace(db)));
    try (gate) {
      gate.awaitArrival();
      assertThat(lake.sql(db, "SHOW TABLES IN #").count())
          .as("no copy is seen before its rows")
          .isZero();
      assertThat(db.backends("state <> 'idle'")).isEqualTo(2);
      assertThat(failure(() -> gated.sync(lake.namespace(db))))
          .startsWith("Another sync is writing to " + lake.namespace(db) + ".");
    }
    assertThat(first.get().tables()).extracting(Report.Table::rows).containsOnly(10L);
  }

  /** The second sync's server cannot tell that the first is alive, so only the lock file can. */
  @Test
  void aSecondSyncIsRefusedThroughAnotherServerOrAfterOneWithASnapshotId(@TempDir Path data)
      throws Exception {
    try (Cluster primary = new Cluster(data.resolve("primary"));
        Cluster standby = primary.standby(data.resolve("standby"));
        Schema own = new Schema(primary.url())) {
      own.numbers(10);
      for (boolean given : List.of(false, true)) {
        own.run("UPDATE t SET v = v + 1");
        Gate gate = new Gate(own);
        primary.awaitReplay(standby);
        try (Snapshot snapshot = EachBatch.snapshot(Lake.spark(), Exports.options(own))) {
          String id = "snapshotId=" + (given ? snapshot.id() : "");
          CompletableFuture<List<String>> first =
              CompletableFuture.supplyAsync(() -> lake.sync(own, id, Gate.at(5)));
          try (gate) {
            gate.awaitArrival();
            assertThat(
                    failure(
                        () ->
                            lake.sync(
                                own,
                                "url="
                                    + (given
                                        ? own.url()
                                        : standby.url() + "&currentSchema=" + own.name()),
                                Gate.at(5),
                                "statementTimeout=1s")))
                .startsWith("Another sync is writing to " + lake.namespace(own));
          }
          assertThat(first.get()).hasSize(1);
        }
      }
      lake.assertCopied(own, "t");
    }
  }

  /** The second namespace stands for a new Spark session, whose catalog is empty. */
  @Test
  void findsDeltasCopiesInTheirFolder() throws IOException {
    db.numbers(3);
    Lake.DELTA.sync(db);
    db.run("CREATE TABLE crashed (n int)");
    Files.createDirectories(Lake.DELTA.folder(db).resolve("crashed/_delta_log"));
    Lake.spark()
        .sql(
            "CREATE NAMESPACE later_%s LOCATION '%s'"
                .formatted(db.name(), CrashingFileSystem.at(Lake.DELTA.folder(db))));
    assertThat(Lake.summary(Lake.of(db).sync("later_" + db.name())))
        .containsExactly("crashed WRITTEN 0 0 0", "t UNCHANGED 3 0 0");
  }

  @Test
  void theCommandAndTheProcedureSyncToo() throws IOException {
    db.numbers(3);
    SparkSession.setActiveSession(Lake.spark());
    try {
      assertThat(command("sync", db.url(), lake.namespace(db), "-t", "t", "--dry-run"))
          .contains("It would be copied to", "would be synced. Nothing was written.");
      assertThat(lake.folder(db)).doesNotExist();
      assertThat(command("sync", db.url(), lake.namespace(db), "-t", "t", "--mask", "t.v=n"))
          .contains("has 3 rows. Moved 3,");
      db.run("DELETE FROM t WHERE n = 1");
      assertThat(command("verify", db.url(), lake.namespace(db))).contains("The copy is sound.");
    } finally {
      SparkSession.setActiveSession(Sparks.spark());
    }
    assumeTrue(!Lake.spark().version().startsWith("3."), "needs CALL");
    Lake.spark()
        .conf()
        .set("spark.sql.catalog." + db.name() + "_pg", "dev.eachbatch.spark.EachBatchCatalog");
    Lake.spark().conf().set("spark.sql.catalog." + db.name() + "_pg.url", db.url());
    assertThat(
            lines(
                lake.sql(
                    db,
                    "CALL %s_pg.system.sync('#', array('t'), mask_sql => map('t.v', 'n'))"
                        .formatted(db.name()))))
        .singleElement()
        .asString()
        .matches(
            db.name()
                + "\\.t \\| MERGED \\| 2 \\| 0 \\| 1 \\|  \\| \\d{5,} \\| [\\d.]+ \\| 2\\d{3}-.*");
  }

  /**
   * Another run's lock file fails the first runs for a while, and a dropped table ends the last.
   */
  @Test
  void theCommandSyncsAgainAndAgainUntilAnErrorLasts() throws Exception {
    db.numbers(3);
    lake.sync(db);
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    PrintStream out = new PrintStream(text, true, UTF_8);
    Path lock =
        Files.createDirectories(lake.folder(db).resolve("_eachbatch")).resolve("run_1__0.lock");
    Files.writeString(lock, "");
    CompletableFuture<Integer> code =
        CompletableFuture.supplyAsync(
            () -> {
              SparkSession.setActiveSession(Lake.spark());
              return Main.run(
                  out,
                  out,
                  "sync",
                  db.url(),
                  lake.namespace(db),
                  "-t",
                  db.name() + ".*",
                  "--every",
                  " 0.1 Seconds",
                  "--json");
            },
            work -> new Thread(work).start());
    Schema.await(
        "a run is refused", () -> text.toString(UTF_8).contains("Another sync is writing"));
    Instant before = Instant.now();
    db.run("DELETE FROM t WHERE n = 1");
    Files.delete(lock);
    Schema.await("a later run has merged", () -> text.toString(UTF_8).contains("MERGED"));
    db.run("DROP TABLE t");
    assertThat(code.get()).isEqualTo(2);
    String merged =
        StringUtils.substringAfterLast(
            StringUtils.substringBefore(text.toString(UTF_8), "\"notes\""), "\"moment\"");
    assertThat(Instant.parse(StringUtils.substringBetween(merged, "\"")))
        .isAfter(before.minusSeconds(5));
    assertThat(merged).containsPattern("\"version\" : \\d{5,},\\s+\"seconds\" : \\d+\\.\\d*[1-9]");
  }

  private static String command(String... arguments) {
    ByteArrayOutputStream text = new ByteArrayOutputStream();
    PrintStream out = new PrintStream(text, true, UTF_8);
    assertThat(Main.run(out, out, arguments)).as(text.toString(UTF_8)).isZero();
    return text.toString(UTF_8);
  }
}
